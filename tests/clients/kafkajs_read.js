// Prints a topic's records as JSON lines, through an offset: kafkajs_read.js ADDRESS TOPIC LAST

"use strict";

const { randomUUID } = require("node:crypto");
const { Kafka, logLevel } = require("kafkajs");

async function main(address, topic, last) {
  const kafka = new Kafka({ brokers: [address], logLevel: logLevel.NOTHING });
  const consumer = kafka.consumer({ groupId: randomUUID(), maxWaitTimeInMs: 50 });
  await consumer.connect();
  await consumer.subscribe({ topic, fromBeginning: true });
  await new Promise((resolve, reject) => {
    consumer.on(consumer.events.CRASH, ({ payload }) => reject(payload.error));
    const eachMessage = async ({ message: { offset, key, value } }) => {
      const text = (bytes) => bytes && bytes.toString();
      console.log(JSON.stringify({ offset, key: text(key), value: text(value) }));
      if (Number(offset) >= Number(last)) resolve();
    };
    consumer.run({ eachMessage }).catch(reject);
  });
  await consumer.disconnect();
}

main(...process.argv.slice(2));
