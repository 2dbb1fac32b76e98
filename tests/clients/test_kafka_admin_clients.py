"""Administration with the clients that are not built on librdkafka, and with kcat."""

import asyncio
import json
import subprocess
from contextlib import AsyncExitStack, closing

import aiokafka.admin
import apps
import kafka.admin
import kafka_client
import pytest
from aiokafka.admin.config_resource import ConfigResource
from broker import PATIENCE_S
from kafka.structs import OffsetAndMetadata, TopicPartition
from kafka_client import batch

wire, topic, start_member = kafka_client.wire, kafka_client.topic, apps.start_member


@pytest.fixture
def python_admin(broker):
    with closing(kafka.admin.KafkaAdminClient(bootstrap_servers=broker.address)) as admin:
        yield admin


def test_kafka_python_administers_topics(broker, python_admin, wire, name):
    admin, first = python_admin, TopicPartition(name, 0)
    admin.create_topics({name: {"num_partitions": 2, "configs": {"retention.ms": "3600000"}}})
    admin.create_partitions({name: 3})
    assert len(admin.describe_topics([name])[0]["partitions"]) == 3
    resource = kafka.admin.ConfigResource("topic", name, {"retention.bytes": "9000"})
    assert admin.alter_configs([resource]) == {"topic": {name: "OK"}}
    found = admin.describe_configs([kafka.admin.ConfigResource("topic", name)])["topic"][name]
    expected = {"retention.ms": "3600000", "retention.bytes": "9000"}
    assert {key: it["value"] for key, it in found.items()} == expected
    wire.produce(name, batch([b"a", b"b"]))
    assert admin.delete_records({first: 1})[first]["low_watermark"] == 1
    assert name in str(admin.describe_log_dirs({name: [0]}))
    assert [it["port"] for it in admin.describe_cluster()["brokers"]] == [broker.port]
    admin.delete_topics([name])
    assert name not in admin.list_topics()


def test_kafka_python_administers_groups(broker, python_admin, start_member, topic):
    admin, first = python_admin, TopicPartition(topic, 0)
    member = start_member("kafka-python", broker, topic, topic)
    apps.wait_until_stable(broker, topic, 1)
    assert len(admin.describe_groups([topic])[topic]["members"]) == 1
    member.stop()
    admin.alter_group_offsets(topic, {first: OffsetAndMetadata(5, "note", -1)})
    assert admin.list_group_offsets(topic)[topic][first][:2] == (5, "note")
    admin.delete_group_offsets(topic, [first])
    assert admin.list_group_offsets(topic) == {topic: {}}
    assert topic in [it["group_id"] for it in admin.list_groups()]
    admin.delete_groups([topic])
    assert topic not in [it["group_id"] for it in admin.list_groups()]


def test_aiokafka_administers_topics_and_looks_at_groups(broker, wire, start_member, name):
    async def administer():
        admin = aiokafka.admin.AIOKafkaAdminClient(bootstrap_servers=broker.address)
        async with AsyncExitStack() as cleanup:
            cleanup.push_async_callback(admin.close)
            await admin.start()
            await admin.create_topics([aiokafka.admin.NewTopic(name, 1, 1)])
            await admin.alter_configs([ConfigResource("topic", name, {"retention.ms": "3600000"})])
            asked = ConfigResource("topic", name, {"retention.ms": None})
            (described,) = await admin.describe_configs([asked])
            assert described.resources[0][4][0][:2] == ("retention.ms", "3600000")

            wire.produce(name, batch([b"a", b"b"]))
            member = start_member("aiokafka", broker, name, name)
            apps.wait_until_stable(broker, name, 1)
            apps.wait_until_caught_up(broker, name)
            assert (name, "consumer") in await admin.list_consumer_groups()
            (described,) = await admin.describe_consumer_groups([name])
            assert described.groups[0][1:3] == (name, "Stable")
            first = aiokafka.TopicPartition(name, 0)
            assert (await admin.list_consumer_group_offsets(name))[first].offset == 2
            member.stop()

            assert await admin.delete_records({first: aiokafka.admin.RecordsToDelete(1)}) == {
                first: 1
            }
            await admin.create_partitions({name: aiokafka.admin.NewPartitions(4)})
            assert len((await admin.describe_topics([name]))[0]["partitions"]) == 4
            assert (await admin.describe_cluster())["brokers"][0]["port"] == broker.port
            await admin.delete_topics([name])
            assert name not in await admin.list_topics()

    asyncio.run(asyncio.wait_for(administer(), PATIENCE_S))


def test_kafkajs_administers_topics_and_groups(broker):
    apps.run_node_cases("kafkajs_admin.test.js", KAFKA_ADDRESS=broker.address)


def test_kcat_lists_the_cluster_and_queries_offsets(broker, wire, topic):
    def kcat(*arguments):
        return subprocess.check_output(apps.kcat(broker, *arguments), text=True, timeout=PATIENCE_S)

    wire.produce(topic, batch([b"a", b"b"], timestamps_ms=[1000, 2000]))
    cluster = json.loads(kcat("-LJ", "-t", topic))
    assert cluster["brokers"] == [{"id": 0, "name": broker.address}]
    assert [it["leader"] for it in cluster["topics"][0]["partitions"]] == [0]
    assert kcat("-Q", "-t", f"{topic}:0:1500") == f"{topic} [0] offset 1\n"
