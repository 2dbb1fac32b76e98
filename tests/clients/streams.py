"""What the tests of streams share: topics from the admin API, and each client as a reader."""

import asyncio
from collections import namedtuple
from contextlib import closing

import aiokafka
import apps
import confluent_kafka
import kafka
from broker import PATIENCE_S
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource
from confluent_kafka.admin import NewTopic as Topic

Record = namedtuple("Record", "offset key value")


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


def _in_process(client):
    def read(broker, topic, last):
        def raw(text):
            return None if text is None else text.encode()

        records = apps.run(client, broker, "read", topic, last)
        return [Record(it["offset"], raw(it["key"]), raw(it["payload"])) for it in records]

    return read


# Each reads the first partition of a topic, from its beginning through the offset `last`.
READERS = {
    "confluent-kafka": _confluent,
    "kafka-python": _kafka_python,
    "aiokafka": _aiokafka,
    "kcat": _in_process("kcat"),
    "kafkajs": _in_process("kafkajs"),
}


def read_all(broker, topic):
    return _confluent(broker, topic, extent(broker, topic)[1] - 1)
