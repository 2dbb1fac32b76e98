// kafkajs administers the broker at KAFKA_ADDRESS. test_kafka_admin_clients.py runs this file.

"use strict";

const assert = require("node:assert/strict");
const { randomUUID } = require("node:crypto");
const { test } = require("node:test");
const { ConfigResourceTypes, Kafka, logLevel } = require("kafkajs");

const address = process.env.KAFKA_ADDRESS;
assert.ok(address, "KAFKA_ADDRESS names the broker under test");
const kafka = new Kafka({ brokers: [address], logLevel: logLevel.NOTHING });

async function open(t, client) {
  await client.connect();
  t.after(() => client.disconnect());
  return client;
}

test("a topic is created, grown, configured, trimmed and deleted", async (t) => {
  const [admin, topic] = [await open(t, kafka.admin()), randomUUID()];
  const wanted = { topics: [{ topic, numPartitions: 2, replicationFactor: 3 }] };
  assert.ok(await admin.createTopics(wanted));
  assert.ok(!(await admin.createTopics(wanted)));
  await admin.createPartitions({ topicPartitions: [{ topic, count: 3 }] });
  const { topics } = await admin.fetchTopicMetadata({ topics: [topic] });
  assert.equal(topics[0].partitions.length, 3);

  const resource = { type: ConfigResourceTypes.TOPIC, name: topic };
  const alter = (name, value) =>
    admin.alterConfigs({ resources: [{ ...resource, configEntries: [{ name, value }] }] });
  await alter("retention.ms", "3600000");
  await assert.rejects(alter("cleanup.policy", "shred"), { type: "INVALID_CONFIG" });
  const asked = { resources: [{ ...resource, configNames: ["retention.ms"] }] };
  const { configEntries } = (await admin.describeConfigs(asked)).resources[0];
  assert.deepEqual(configEntries.map((it) => it.configValue), ["3600000"]);

  const producer = await open(t, kafka.producer({ idempotent: true }));
  await producer.send({ topic, messages: ["a", "b"].map((value) => ({ value, partition: 0 })) });
  await admin.deleteTopicRecords({ topic, partitions: [{ partition: 0, offset: "1" }] });
  const { low, high } = (await admin.fetchTopicOffsets(topic)).find((it) => it.partition === 0);
  assert.deepEqual([low, high], ["1", "2"]);
  await admin.deleteTopics({ topics: [topic] });
  assert.ok(!(await admin.listTopics()).includes(topic));
});

test("a group is moved, listed, described and deleted", async (t) => {
  const [admin, topic, groupId] = [await open(t, kafka.admin()), randomUUID(), randomUUID()];
  const isListed = async () =>
    (await admin.listGroups()).groups.some((it) => it.groupId === groupId);
  await admin.createTopics({ topics: [{ topic }] });
  const producer = await open(t, kafka.producer());
  await producer.send({ topic, messages: [{ value: "a" }, { value: "b" }] });
  await admin.setOffsets({ groupId, topic, partitions: [{ partition: 0, offset: "1" }] });
  const [{ partitions }] = await admin.fetchOffsets({ groupId, topics: [topic] });
  assert.equal(partitions[0].offset, "1");
  assert.equal((await admin.describeGroups([groupId])).groups[0].state, "Empty");
  assert.ok(await isListed());
  await admin.deleteGroups([groupId]);
  assert.ok(!(await isListed()));
});

test("the cluster is one broker", async (t) => {
  const { brokers, controller } = await (await open(t, kafka.admin())).describeCluster();
  const nodes = brokers.map(({ nodeId, host, port }) => [nodeId, `${host}:${port}`]);
  assert.deepEqual(nodes, [[controller, address]]);
});
