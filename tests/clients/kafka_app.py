"""A small application on each Python Kafka client: kafka_app.py CLIENT ADDRESS JOB ARGUMENT...

`kafkajs_app.js` is its twin, and `apps.py` describes the jobs. Every setting is the client's
default, but for where a group starts and how promptly it notices things.
"""

import asyncio
import json
import signal
import sys
import threading

HEARTBEAT_MS, SESSION_MS, COMMIT_MS = 100, 3000, 100
OPTIONS = {
    "auto_offset_reset": "earliest",
    "auto_commit_interval_ms": COMMIT_MS,
    "heartbeat_interval_ms": HEARTBEAT_MS,
    "session_timeout_ms": SESSION_MS,
}
stopping = threading.Event()


def say(**fields):
    print(json.dumps(fields), flush=True)


def pairs():
    return [line.rstrip("\n").encode().split(b":") for line in sys.stdin]


class Confluent:
    def __init__(self, address):
        import confluent_kafka

        self.kafka, self.config = confluent_kafka, {"bootstrap.servers": address}

    def produce(self, topic):
        producer, errors = self.kafka.Producer(self.config), []
        for key, value in pairs():
            producer.produce(topic, value, key, on_delivery=lambda error, _: errors.append(error))
        assert producer.flush() == 0 and not any(errors)

    def member(self, topic, group):
        options = {key.replace("_", "."): value for key, value in OPTIONS.items()}
        consumer = self.kafka.Consumer(self.config | options | {"group.id": group})
        consumer.subscribe([topic])
        while not stopping.is_set():
            if (it := consumer.poll(0.05)) is not None and not it.error():
                say(partition=it.partition(), offset=it.offset(), payload=it.value().decode())
        consumer.close()

    def seek(self, topic, time_ms):
        consumer = self.kafka.Consumer(self.config | {"group.id": "unused"})
        wanted = self.kafka.TopicPartition(topic, 0, int(time_ms))
        consumer.assign(consumer.offsets_for_times([wanted]))
        it = consumer.poll()
        say(partition=it.partition(), offset=it.offset(), payload=it.value().decode())

    def transact(self):
        self.kafka.Producer(self.config | {"transactional.id": "t"}).init_transactions()


class KafkaPython:
    def __init__(self, address):
        import kafka

        self.kafka, self.config = kafka, {"bootstrap_servers": address}

    def produce(self, topic):
        producer = self.kafka.KafkaProducer(**self.config)
        for sent in [producer.send(topic, value, key) for key, value in pairs()]:
            sent.get()
        producer.close()

    def member(self, topic, group):
        consumer = self.kafka.KafkaConsumer(topic, group_id=group, **self.config, **OPTIONS)
        while not stopping.is_set():
            for records in consumer.poll(50).values():
                for it in records:
                    say(partition=it.partition, offset=it.offset, payload=it.value.decode())
        consumer.close()

    def seek(self, topic, time_ms):
        consumer = self.kafka.KafkaConsumer(isolation_level="read_committed", **self.config)
        partition = self.kafka.TopicPartition(topic, 0)
        consumer.assign([partition])
        consumer.seek(
            partition, consumer.offsets_for_times({partition: int(time_ms)})[partition][0]
        )
        it = next(consumer)
        say(partition=it.partition, offset=it.offset, payload=it.value.decode())
        consumer.close()

    def transact(self):
        self.kafka.KafkaProducer(transactional_id="t", **self.config).init_transactions()


class Aiokafka:
    def __init__(self, address):
        import aiokafka

        self.kafka, self.config = aiokafka, {"bootstrap_servers": address}

    async def produce(self, topic):
        async with self.kafka.AIOKafkaProducer(**self.config) as producer:
            await asyncio.gather(*[await producer.send(topic, v, k) for k, v in pairs()])

    async def member(self, topic, group):
        options = {"group_id": group, **self.config, **OPTIONS}
        async with self.kafka.AIOKafkaConsumer(topic, **options) as consumer:
            while not stopping.is_set():
                for records in (await consumer.getmany(timeout_ms=50)).values():
                    for it in records:
                        say(partition=it.partition, offset=it.offset, payload=it.value.decode())

    async def seek(self, topic, time_ms):
        options = {"isolation_level": "read_committed", **self.config}
        async with self.kafka.AIOKafkaConsumer(**options) as consumer:
            partition = self.kafka.TopicPartition(topic, 0)
            consumer.assign([partition])
            found = await consumer.offsets_for_times({partition: int(time_ms)})
            consumer.seek(partition, found[partition].offset)
            it = await consumer.getone()
            say(partition=it.partition, offset=it.offset, payload=it.value.decode())

    async def transact(self):
        await self.kafka.AIOKafkaProducer(transactional_id="t", **self.config).start()


CLIENTS = {"confluent-kafka": Confluent, "kafka-python": KafkaPython, "aiokafka": Aiokafka}

if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    client, address, job, *arguments = sys.argv[1:]
    if coroutine := getattr(CLIENTS[client](address), job)(*arguments):
        asyncio.run(coroutine)
