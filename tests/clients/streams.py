"""What the tests of streams share: topics from the admin API, and each client as a reader."""

import asyncio
import json
import os
import shutil
import subprocess
from collections import namedtuple
from contextlib import closing
from pathlib import Path

import aiokafka
import confluent_kafka
import kafka
from broker import BINARY, PATIENCE_S, lacking
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource
from confluent_kafka.admin import NewTopic as Topic

Record = namedtuple("Record", "offset key value")
NODE_MODULES = BINARY.parents[1] / "node/node_modules"


def admin(broker):
    return AdminClient({"bootstrap.servers": broker.address})


def _configs(options):
    return {name.replace("_", "."): str(value) for name, value in options.items()}


def create_topic(broker, name, partitions=1, **configs):
    """An underscore in a config's name stands for a dot."""
    client = admin(broker)
    client.create_topics([Topic(name, partitions, config=_configs(configs))])[name].result()
    return name


def alter_topic(broker, name, **configs):
    entries = [
        ConfigEntry(key, value, incremental_operation=AlterConfigOpType.SET)
        for key, value in _configs(configs).items()
    ]
    client, resource = admin(broker), ConfigResource("topic", name, incremental_configs=entries)
    client.incremental_alter_configs([resource])[resource].result()


def extent(broker, stream, partition=0):
    """A partition's first offset and its end."""
    stats = broker.show("stream", stream)["partition_stats"][partition]
    return stats["start_offset"], stats["end_offset"]


def _through(last, records):
    got = []
    for record in records:
        got.append(Record(*record))
        if got[-1].offset >= last:
            break
    return got


def _confluent(broker, topic, last):
    config = {"bootstrap.servers": broker.address, "group.id": "unused", "check.crcs": True}
    with closing(confluent_kafka.Consumer(config | {"enable.auto.commit": False})) as consumer:
        consumer.assign(
            [confluent_kafka.TopicPartition(topic, 0, confluent_kafka.OFFSET_BEGINNING)]
        )
        records = iter(lambda: consumer.poll(PATIENCE_S), None)
        return _through(last, ((it.offset(), it.key(), it.value()) for it in records))


def _kafka_python(broker, topic, last):
    options = {"auto_offset_reset": "earliest", "consumer_timeout_ms": PATIENCE_S * 1000}
    with closing(kafka.KafkaConsumer(topic, bootstrap_servers=broker.address, **options)) as reader:
        return _through(last, ((it.offset, it.key, it.value) for it in reader))


def _aiokafka(broker, topic, last):
    async def read():
        options = {"bootstrap_servers": broker.address, "auto_offset_reset": "earliest"}
        async with aiokafka.AIOKafkaConsumer(topic, **options) as consumer:
            got = []
            while not got or got[-1].offset < last:
                it = await consumer.getone()
                got.append(Record(it.offset, it.key, it.value))
            return got

    return asyncio.run(asyncio.wait_for(read(), PATIENCE_S))


def _from_json(command, key, value, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S, **options)
    assert done.returncode == 0, done.stderr
    return [
        Record(
            int(it["offset"]), *(it[k] if it[k] is None else it[k].encode() for k in (key, value))
        )
        for it in map(json.loads, done.stdout.splitlines())
    ]


def _kcat(broker, topic, _):
    if not shutil.which("kcat"):
        lacking("install kcat")
    command = ["kcat", "-C", "-b", broker.address, "-t", topic, "-p", "0", "-e", "-q", "-J"]
    return _from_json(command, "key", "payload")


def _kafkajs(broker, topic, last):
    if not shutil.which("node") or not NODE_MODULES.exists():
        lacking("install nodejs and npm, and use tests/run, which installs kafkajs")
    command = [
        "node",
        Path(__file__).with_name("kafkajs_read.js"),
        broker.address,
        topic,
        str(last),
    ]
    return _from_json(command, "key", "value", env=os.environ | {"NODE_PATH": str(NODE_MODULES)})


# Each reads the first partition of a topic, from its beginning through the offset `last`.
READERS = {
    "confluent-kafka": _confluent,
    "kafka-python": _kafka_python,
    "aiokafka": _aiokafka,
    "kcat": _kcat,
    "kafkajs": _kafkajs,
}


def read_all(broker, topic):
    return _confluent(broker, topic, extent(broker, topic)[1] - 1)
