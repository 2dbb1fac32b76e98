// MQTT.js against the broker at MQTT_URL, which TCP_URL reaches without WebSocket.
// test_mqtt_js.py starts that broker, with the settings expected here, and runs this file.

"use strict";

const assert = require("node:assert/strict");
const { randomBytes } = require("node:crypto");
const { on, once } = require("node:events");
const { test } = require("node:test");
const mqtt = require("mqtt");

const { MQTT_URL, TCP_URL } = process.env;
assert.ok(MQTT_URL && TCP_URL, "MQTT_URL and TCP_URL name the broker under test");

const VERSIONS = [
  { protocolVersion: 3, protocolId: "MQIsdp" },
  { protocolVersion: 4 },
  { protocolVersion: 5 },
];

const unique = () => `t${randomBytes(6).toString("hex")}`;
const numbered = (count) => Array.from({ length: count }, (_, number) => `${number}`);
const texts = (packets) => packets.map((packet) => packet.payload.toString());

function persistent(clientId, properties = {}) {
  return { clientId, clean: false, properties: { sessionExpiryInterval: 3600, ...properties } };
}

/** A client that ends with the test, with its `connack` and a `take` that waits for messages. */
async function open(t, options = {}, url = MQTT_URL) {
  const client = mqtt.connect(url, { protocolVersion: 5, reconnectPeriod: 0, ...options });
  t.after(() => client.end(true));
  client.stream.setNoDelay?.(true);
  const messages = on(client, "message");
  client.take = async (count) => {
    const packets = [];
    while (packets.length < count) {
      packets.push((await messages.next()).value[2]);
    }
    return packets;
  };
  [client.connack] = await once(client, "connect");
  return client;
}

async function subscribed(t, filter, options = {}, terms = {}) {
  const client = await open(t, options);
  await client.subscribeAsync(filter, { qos: 1, ...terms });
  return client;
}

function send(client, topic, payloads, options = {}) {
  return Promise.all(payloads.map((it) => client.publishAsync(topic, it, { qos: 1, ...options })));
}

/** Ends a connection without a DISCONNECT. */
const drop = (client) => client.endAsync(true);

/** Options under which a client answers each QoS 1 message with the code that `decide` gives. */
function answering(decide) {
  return { customHandleAcks: (_topic, payload, _packet, done) => decide(`${payload}`, done) };
}

test("every version delivers every QoS in order", async (t) => {
  for (const version of VERSIONS) {
    const topic = unique();
    const subscriber = await subscribed(t, `${topic}/+`, version, { qos: 2 });
    const publisher = await open(t, version);
    for (const qos of [0, 1, 2]) {
      await send(publisher, `${topic}/é 水`, numbered(50), { qos });
      const got = await subscriber.take(50);
      assert.deepEqual(texts(got), numbered(50));
      assert.ok(got.every((it) => it.qos === qos && it.topic === `${topic}/é 水`));
    }
  }
});

test("a large message arrives intact", async (t) => {
  const [topic, payload] = [unique(), randomBytes(2 << 20)];
  const client = await subscribed(t, topic);
  await send(client, topic, [payload]);
  assert.ok((await client.take(1))[0].payload.equals(payload));
});

test("a persistent session keeps its filter and its backlog until a clean start", async (t) => {
  for (const version of VERSIONS) {
    const name = unique();
    const session = { ...version, ...persistent(name) };
    await (await subscribed(t, name, session, { qos: 2 })).endAsync();
    await send(await open(t), name, numbered(20), { qos: 2 });
    const resumed = await open(t, session);
    assert.deepEqual(texts(await resumed.take(20)), numbered(20));
    await resumed.endAsync();
    assert.equal((await open(t, { clientId: name })).connack.sessionPresent, false);
  }
});

test("QoS 2 arrives once although both ends reconnect midway", async (t) => {
  const topic = unique();
  const session = () => ({ ...persistent(unique()), reconnectPeriod: 1 });
  const subscriber = await subscribed(t, topic, session(), { qos: 2 });
  const publisher = await open(t, session());
  // Each is cut off once, when it has read a packet and before it answers.
  for (const [client, cmd] of [
    [publisher, "pubrec"],
    [subscriber, "pubrel"],
  ]) {
    let seen = 0;
    client.on("packetreceive", (it) => it.cmd === cmd && ++seen === 10 && client.stream.destroy());
  }
  const reconnected = [publisher, subscriber].map((it) => once(it, "connect"));
  const sent = numbered(40).map((it) => publisher.publishAsync(topic, it, { qos: 2 }));
  for (const { reason } of await Promise.allSettled(sent)) {
    // A PUBREL that is sent again may find its exchange finished, which MQTT.js calls an error.
    assert.ok(!reason || reason.code === 0x92, reason);
  }
  await Promise.all(reconnected);
  await send(publisher, topic, ["end"], { qos: 2 });
  assert.deepEqual(texts(await subscriber.take(41)), [...numbered(40), "end"]);
});

test("an assigned id is taken over from and by a TCP client", async (t) => {
  const topic = unique();
  let holder = await subscribed(t, topic, { ...persistent(""), clean: true });
  const session = persistent(holder.connack.properties.assignedClientIdentifier);
  for (const url of [TCP_URL, MQTT_URL]) {
    const told = once(holder, "disconnect");
    holder = await open(t, session, url);
    assert.equal((await told)[0].reasonCode, 0x8e);
    assert.ok(holder.connack.sessionPresent);
  }
  await send(holder, topic, ["moved"]);
  assert.deepEqual(texts(await holder.take(1)), ["moved"]);
});

test("a wildcard gets the latest retained messages, without the removed ones", async (t) => {
  for (const version of VERSIONS) {
    const [topic, publisher] = [unique(), await open(t, version)];
    await send(publisher, `${topic}/kept`, ["old", "new"], { retain: true });
    await send(publisher, `${topic}/removed`, ["old", ""], { retain: true });
    const subscriber = await subscribed(t, `${topic}/#`, version);
    await send(publisher, topic, ["live"], { retain: true });
    const got = (await subscriber.take(2)).map((it) => [`${it.payload}`, it.retain]);
    assert.deepEqual(got, [
      ["new", true],
      ["live", false],
    ]);
  }
});

test("subscription options hide retained and own messages, and keep the flag", async (t) => {
  const [topic, other] = [unique(), await open(t)];
  await send(other, topic, ["before"], { retain: true });
  const client = await subscribed(t, topic, {}, { rh: 2, nl: true, rap: true });
  await send(client, topic, ["own"]);
  await send(other, topic, ["after"], { retain: true });
  const [got] = await client.take(1);
  assert.deepEqual([`${got.payload}`, got.retain], ["after", true]);
});

test("a will follows a drop but not a DISCONNECT, at its QoS and retained", async (t) => {
  for (const version of VERSIONS) {
    const topic = unique();
    const watcher = await subscribed(t, topic, {}, { qos: 2 });
    const will = (payload) => ({ ...version, will: { topic, payload, qos: 2, retain: true } });
    await (await open(t, will("polite"))).endAsync();
    await drop(await open(t, will("dropped")));
    const [got] = await watcher.take(1);
    assert.deepEqual([`${got.payload}`, got.qos], ["dropped", 2]);
    assert.deepEqual(texts(await (await subscribed(t, topic)).take(1)), ["dropped"]);
  }
});

test("a message and a session expire while a delayed will waits", async (t) => {
  const [topic, lasting, brief] = [unique(), persistent(unique()), unique()];
  const watcher = await subscribed(t, `${topic}/will`);
  await (await subscribed(t, topic, lasting)).endAsync();
  await (await open(t, persistent(brief, { sessionExpiryInterval: 1 }))).endAsync();
  await send(watcher, topic, ["brief"], { properties: { messageExpiryInterval: 1 } });
  await send(watcher, topic, ["lasting"], { properties: { messageExpiryInterval: 600 } });
  const will = { topic: `${topic}/will`, payload: "late", properties: { willDelayInterval: 1 } };
  await drop(await open(t, { ...persistent(unique()), will }));
  assert.deepEqual(texts(await watcher.take(1)), ["late"]);
  const [got] = await (await open(t, lasting)).take(1);
  assert.equal(`${got.payload}`, "lasting");
  assert.ok(got.properties.messageExpiryInterval < 600);
  assert.equal((await open(t, persistent(brief))).connack.sessionPresent, false);
});

test("topic aliases shorten both directions", async (t) => {
  const topic = unique();
  const subscriber = await subscribed(t, topic, { properties: { topicAliasMaximum: 5 } });
  const publisher = await open(t, { autoAssignTopicAlias: true });
  const [sent, received] = [[], []];
  publisher.on("packetsend", (it) => it.cmd === "publish" && sent.push(it.topic));
  subscriber.on("packetreceive", (it) => it.cmd === "publish" && received.push(it.topic));
  await send(publisher, topic, numbered(3), { qos: 0 });
  assert.ok((await subscriber.take(3)).every((it) => it.topic === topic));
  assert.deepEqual(sent, [topic, "", ""]);
  assert.deepEqual(received, sent);
});

test("CONNACK has the server's keep-alive and Receive Maximum", async (t) => {
  const client = await open(t, { keepalive: 3600 });
  assert.equal(client.connack.properties.serverKeepAlive, 600);
  assert.equal(client.connack.properties.receiveMaximum, 500);
});

test("a message over the Maximum Packet Size is skipped", async (t) => {
  const topic = unique();
  const small = await subscribed(t, topic, { properties: { maximumPacketSize: 200 } });
  await send(await open(t), topic, [Buffer.alloc(300), "small"]);
  assert.deepEqual(texts(await small.take(1)), ["small"]);
});

test("overlapping filters deliver once with both identifiers", async (t) => {
  const [topic, client] = [unique(), await open(t)];
  for (const [index, filter] of [`${topic}/#`, `${topic}/+`].entries()) {
    const properties = { subscriptionIdentifier: index + 1 };
    await client.subscribeAsync(filter, { qos: 1, properties });
  }
  await send(client, `${topic}/a`, ["first", "second"]);
  const got = await client.take(2);
  assert.deepEqual(texts(got), ["first", "second"]);
  assert.deepEqual(got[0].properties.subscriptionIdentifier.toSorted(), [1, 2]);
});

test("a request is answered with its correlation data", async (t) => {
  const topic = unique();
  const responder = await subscribed(t, topic);
  const requester = await open(t, { properties: { requestResponseInformation: true } });
  const responseTopic = requester.connack.properties.responseInformation;
  await requester.subscribeAsync(responseTopic);
  const [correlationData, userProperties] = [randomBytes(8), { tag: ["a", "b"] }];
  const properties = { responseTopic, correlationData, userProperties };
  await send(requester, topic, ["ping"], { properties });
  const asked = (await responder.take(1))[0].properties;
  assert.deepEqual({ ...asked.userProperties }, userProperties);
  const answer = { properties: { correlationData: asked.correlationData } };
  await send(responder, asked.responseTopic, ["pong"], answer);
  assert.deepEqual((await requester.take(1))[0].properties.correlationData, correlationData);
});

test("refusals have a code and a reason", async (t) => {
  const [name, client] = [unique(), await open(t)];
  await assert.rejects(client.subscribeAsync(`$queue/${name}`), ({ packet }) => {
    assert.deepEqual(packet.granted, [0x83]);
    return packet.properties.reasonString.includes(name);
  });
  await assert.rejects(send(client, "$SYS/broker/uptime", ["0"]), { code: 0x87 });
  const told = once(client, "disconnect");
  client.publish(`$share/${name}/a`, "");
  const [{ reasonCode, properties }] = await told;
  assert.equal(reasonCode, 0x90);
  assert.ok(properties.reasonString);
});

test("the members of a shared subscription take turns", async (t) => {
  const [topic, members] = [unique(), []];
  for (const version of VERSIONS) {
    members.push(await subscribed(t, `$share/workers/${topic}`, version));
  }
  const publisher = await open(t);
  for (const payload of numbered(9)) {
    await send(publisher, topic, [payload]);
  }
  const shares = await Promise.all(members.map((member) => member.take(3)));
  assert.deepEqual(texts(shares.flat()).toSorted(), numbered(9));
});

test("a member at its Receive Maximum is passed over, and bequeaths what it holds", async (t) => {
  const [topic, publisher] = [unique(), await open(t)];
  const silent = { ...answering(() => {}), properties: { receiveMaximum: 1 } };
  const stuck = await subscribed(t, `$share/workers/${topic}`, silent);
  const arrived = once(stuck, "packetreceive");
  await send(publisher, topic, ["held"]);
  await arrived;
  const heir = await subscribed(t, `$share/workers/${topic}`);
  await send(publisher, topic, numbered(4));
  assert.deepEqual(texts(await heir.take(4)), numbered(4));
  await drop(stuck);
  assert.deepEqual(texts(await heir.take(1)), ["held"]);
});

test("a queue drops the message that is nacked and returns the unanswered one", async (t) => {
  const name = unique();
  let hold;
  const held = new Promise((resolve) => (hold = resolve));
  const picky = answering((text, done) => (text === "bad" ? done(0x80) : hold()));
  const options = { ...picky, properties: { receiveMaximum: 1 } };
  const worker = await subscribed(t, `$queue/${name}/${name}`, options);
  await send(await open(t), name, ["bad", "unanswered"]);
  await held;
  await drop(worker);
  const [got] = await (await subscribed(t, `$queue/${name}`)).take(1);
  assert.equal(`${got.payload}`, "unanswered");
  assert.equal(got.properties.userProperties["x-delivery-count"], "1");
});

test("a subscriber that stops reading slows nobody, and its losses are counted", async (t) => {
  const [topic, payload] = [unique(), Buffer.alloc(1 << 20)];
  const dropped = async () => {
    const status = await (await fetch(`${TCP_URL.replace("mqtt", "http")}/api/v1/status`)).json();
    return status.shards.some((it) => it.dropped_slow_subscriber > 0);
  };
  const [stalled, reader] = [await subscribed(t, topic), await subscribed(t, topic)];
  stalled.handleMessage = () => {};
  for (let sent = 0; !(await dropped()); sent++) {
    assert.ok(sent < 100, "the broker buffers without a bound");
    await send(reader, topic, [payload], { qos: 0 });
    assert.ok((await reader.take(1))[0].payload.equals(payload));
  }
});

test("$SYS has the counters and a client's events", async (t) => {
  const [version] = await (await subscribed(t, "$SYS/broker/version")).take(1);
  assert.match(`${version.payload}`, /^trifurca version /);
  const clientId = unique();
  const watcher = await subscribed(t, `$SYS/brokers/+/clients/${clientId}/+`);
  await (await open(t, { clientId, username: "ada" })).endAsync();
  const [came, went] = texts(await watcher.take(2)).map((it) => JSON.parse(it));
  assert.deepEqual([came.clientid, came.username, went.reason], [clientId, "ada", "normal"]);
});
