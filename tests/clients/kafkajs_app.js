// A small application on kafkajs: kafkajs_app.js ADDRESS JOB ARGUMENT... See apps.py for the jobs.

"use strict";

const { randomUUID } = require("node:crypto");
const { once } = require("node:events");
const { readFileSync } = require("node:fs");
const { Kafka, logLevel } = require("kafkajs");

const [address, job, ...parameters] = process.argv.slice(2);
const kafka = new Kafka({ brokers: [address], logLevel: logLevel.ERROR });

/** Prints a topic's records until `isLast` says so or SIGTERM comes. */
async function consume(topic, { groupId = randomUUID(), from, isLast = () => false }) {
  const prompt = { heartbeatInterval: 100, sessionTimeout: 3000, maxWaitTimeInMs: 50 };
  const consumer = kafka.consumer({ groupId, ...prompt });
  await consumer.connect();
  await consumer.subscribe({ topic, fromBeginning: true });
  await new Promise((resolve, reject) => {
    once(process, "SIGTERM").then(resolve);
    consumer.on(consumer.events.CRASH, ({ payload }) => payload.restart || reject(payload.error));
    let isDone = false;
    const eachMessage = async ({ partition, message: { key, value, ...rest } }) => {
      if (isDone) return;
      const [offset, text] = [Number(rest.offset), (bytes) => bytes && bytes.toString()];
      console.log(JSON.stringify({ partition, offset, key: text(key), payload: text(value) }));
      if ((isDone = isLast(offset))) resolve();
    };
    consumer.run({ eachMessage }).catch(reject);
    if (from) consumer.seek({ topic, ...from });
  });
  await consumer.disconnect();
}

const jobs = {
  async produce(topic) {
    const lines = readFileSync(0, "utf8").trim().split("\n");
    const messages = lines.map((line) => line.split(":")).map(([key, value]) => ({ key, value }));
    const producer = kafka.producer();
    await producer.connect();
    await producer.send({ topic, messages });
    await producer.disconnect();
  },

  member: (topic, groupId) => consume(topic, { groupId }),

  read: (topic, last) => consume(topic, { isLast: (offset) => offset >= Number(last) }),

  async seek(topic, timeMs) {
    const admin = kafka.admin();
    await admin.connect();
    const [from] = await admin.fetchTopicOffsetsByTimestamp(topic, Number(timeMs));
    await admin.disconnect();
    await consume(topic, { from, isLast: () => true });
  },

  async transact() {
    const producer = kafka.producer({ transactionalId: "t", idempotent: true });
    await producer.connect();
    await producer.transaction();
  },
};

jobs[job](...parameters);
