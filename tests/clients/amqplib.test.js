// amqplib against the broker at AMQP_URL. test_amqplib.py starts that broker and runs this file.

"use strict";

const assert = require("node:assert/strict");
const { randomBytes, randomUUID } = require("node:crypto");
const { EventEmitter, on, once } = require("node:events");
const { test } = require("node:test");
const amqp = require("amqplib");

const url = process.env.AMQP_URL;
assert.ok(url, "AMQP_URL names the broker under test");

/** A confirm channel on a connection that ends with the test. */
async function open(t) {
  const connection = await amqp.connect(url);
  t.after(() => connection.close());
  return connection.createConfirmChannel();
}

async function declare(channel, options = {}) {
  return (await channel.assertQueue(randomUUID(), options)).queue;
}

/** Starts a consumer, and returns a function that waits for its next message. */
async function consume(channel, queue, options = {}) {
  const inbox = new EventEmitter();
  const messages = on(inbox, "message");
  await channel.consume(queue, (message) => inbox.emit("message", message), options);
  return async () => (await messages.next()).value[0];
}

/** The bodies of all that is ready in a queue. */
async function drain(channel, queue) {
  const bodies = [];
  for (let message; (message = await channel.get(queue, { noAck: true })); ) {
    bodies.push(message.content.toString());
  }
  return bodies;
}

test("a work queue delivers a confirmed burst in order, within the prefetch", async (t) => {
  const [producer, worker] = [await open(t), await open(t)];
  const queue = await declare(producer);
  for (let number = 0; number < 1000; number++) {
    producer.sendToQueue(queue, Buffer.from(`${number}`), { persistent: true });
  }
  await producer.waitForConfirms();
  await worker.prefetch(10);
  const next = await consume(worker, queue);
  for (let number = 0; number < 1000; number++) {
    const message = await next();
    assert.equal(message.content.toString(), `${number}`);
    if (number === 9) assert.equal((await producer.checkQueue(queue)).messageCount, 990);
    if (number % 10 === 9) worker.ack(message, true);
  }
});

test("each type of exchange routes by its own rule, behind another exchange", async (t) => {
  const channel = await open(t);
  const { exchange: front } = await channel.assertExchange(randomUUID(), "fanout");
  const cases = [
    ["direct", "eu.new", {}, ["eu.new"]],
    ["topic", "*.new", {}, ["eu.new", "us.new"]],
    ["fanout", "ignored", {}, ["eu.new", "us.new", "us.old"]],
    ["headers", "", { "x-match": "all", key: "us.old" }, ["us.old"]],
  ];
  const expected = new Map();
  for (const [type, key, headers, bodies] of cases) {
    const { exchange } = await channel.assertExchange(randomUUID(), type, { internal: true });
    const { queue } = await channel.assertQueue("", { exclusive: true });
    await channel.bindExchange(exchange, front, "");
    await channel.bindQueue(queue, exchange, key, headers);
    expected.set(queue, bodies);
  }
  for (const key of ["eu.new", "us.new", "us.old"]) {
    channel.publish(front, key, Buffer.from(key), { headers: { key } });
  }
  await channel.waitForConfirms();
  for (const [queue, bodies] of expected) assert.deepEqual(await drain(channel, queue), bodies);
});

test("properties, nested headers and a body of many frames arrive unchanged", async (t) => {
  const channel = await open(t);
  const queue = await declare(channel);
  const headers = {
    numbers: [1, -300, 70000, 2 ** 40, 0.5],
    nested: { yes: true, nothing: null, bytes: Buffer.from([0, 255]), text: "日本語" },
    time: { "!": "timestamp", value: 1700000000 },
    price: { "!": "decimal", value: { places: 2, digits: 1999 } },
  };
  const properties = { headers, contentType: "a/b", messageId: "m1", priority: 3, timestamp: 17 };
  const body = randomBytes(1 << 20);
  channel.sendToQueue(queue, body, properties);
  const message = await (await consume(channel, queue))();
  assert.ok(message.content.equals(body));
  for (const name in properties) assert.deepEqual(message.properties[name], properties[name]);
});

test("queue options give priorities, a limit and dead letters", async (t) => {
  const channel = await open(t);
  const dead = await declare(channel);
  const route = { deadLetterExchange: "", deadLetterRoutingKey: dead };
  const queue = await declare(channel, { maxPriority: 5, maxLength: 2, ...route });
  for (const priority of [1, 5, 3]) {
    channel.sendToQueue(queue, Buffer.from(`${priority}`), { priority });
    await channel.waitForConfirms();
  }
  channel.nack(await channel.get(queue), false, false);
  const next = await consume(channel, dead);
  for (const expected of ["5 maxlen", "3 rejected"]) {
    const { content, properties } = await next();
    assert.equal(`${content} ${properties.headers["x-death"][0].reason}`, expected);
  }
});

test("a call is answered through direct reply-to", async (t) => {
  const [server, client] = [await open(t), await open(t)];
  const queue = await declare(server);
  const replyTo = "amq.rabbitmq.reply-to";
  const nextRequest = await consume(server, queue, { noAck: true });
  const nextReply = await consume(client, replyTo, { noAck: true });
  client.sendToQueue(queue, Buffer.from("ping"), { replyTo, correlationId: "c1" });
  const { replyTo: caller, correlationId } = (await nextRequest()).properties;
  server.sendToQueue(caller, Buffer.from("pong"), { correlationId });
  const reply = await nextReply();
  assert.deepEqual([`${reply.content}`, reply.properties.correlationId], ["pong", "c1"]);
});

test("a mandatory message comes back, and CC and BCC add routes", async (t) => {
  const channel = await open(t);
  const [copied, hidden] = [await declare(channel), await declare(channel)];
  const returned = once(channel, "return");
  channel.sendToQueue(randomUUID(), Buffer.from("lost"), { mandatory: true });
  assert.equal((await returned)[0].fields.replyCode, 312);
  channel.sendToQueue(randomUUID(), Buffer.from("copy"), { CC: copied, BCC: hidden });
  await channel.waitForConfirms();
  for (const queue of [copied, hidden]) {
    assert.deepEqual((await channel.get(queue)).properties.headers, { CC: [copied] });
  }
});

test("deleting a queue cancels its consumer", async (t) => {
  const [consumer, admin] = [await open(t), await open(t)];
  const queue = await declare(admin);
  const next = await consume(consumer, queue);
  await admin.deleteQueue(queue);
  assert.equal(await next(), null);
});

test("an inequivalent declaration closes the channel with 406", async (t) => {
  const channel = await open(t);
  const queue = await declare(channel, { messageTtl: 1000 });
  const failure = once(channel, "error");
  await assert.rejects(channel.assertQueue(queue, { messageTtl: 2000 }), /x-message-ttl/);
  assert.equal((await failure)[0].code, 406);
});
