"""What the Kafka tests share: librdkafka clients, and single requests in kafka-python's codec.

The single requests show what a client library hides: batches, retries, versions and error codes.
"""

import socket
import time
from contextlib import ExitStack, closing

import confluent_kafka
import pytest
from broker import HOST, PATIENCE_S
from kafka.protocol.consumer import FetchRequest, FetchResponse
from kafka.protocol.producer import (
    InitProducerIdRequest,
    InitProducerIdResponse,
    ProduceRequest,
    ProduceResponse,
)
from kafka.record import MemoryRecords
from kafka.record.default_records import DefaultRecordBatchBuilder


def numbered(start, stop):
    return [b"%d" % number for number in range(start, stop)]


class Librdkafka:
    """Makes clients of one broker. An underscore in an option's name stands for a dot."""

    def __init__(self, broker, cleanup):
        self._address = broker.address
        self._cleanup = cleanup

    def _config(self, options):
        options = {"bootstrap_servers": self._address, "socket_nagle_disable": True, **options}
        return {key.replace("_", "."): value for key, value in options.items()}

    def producer(self, **options):
        return confluent_kafka.Producer(self._config(options))

    def consumer(self, topic=None, partitions=(0,), offset=0, **options):
        defaults = {"group_id": "unused", "enable_auto_commit": False, "fetch_wait_max_ms": 20}
        consumer = confluent_kafka.Consumer(self._config(defaults | options))
        self._cleanup.callback(consumer.close)
        if topic:
            consumer.assign([confluent_kafka.TopicPartition(topic, p, offset) for p in partitions])
        return consumer


def produce(producer, topic, records):
    """Sends each record, a value or the keywords of `produce`, and returns the reports."""
    reports = []
    producer.list_topics(topic, PATIENCE_S)
    for record in records:
        fields = record if isinstance(record, dict) else {"value": record}
        producer.produce(topic, on_delivery=lambda _, report: reports.append(report), **fields)
    assert producer.flush(PATIENCE_S) == 0
    return reports


def take(consumer, count):
    records = consumer.consume(count, PATIENCE_S)
    assert [record.error() for record in records] == [None] * count
    return records


def batch(values, producer=(-1, -1, -1), timestamps_ms=None, codec=0):
    """A record batch. `producer` is its producer's id, epoch and first sequence number."""
    builder = DefaultRecordBatchBuilder(2, codec, False, *producer, batch_size=1 << 30)
    for delta, value in enumerate(values):
        timestamp_ms = timestamps_ms[delta] if timestamps_ms else time.time_ns() // 1_000_000
        builder.append(delta, timestamp_ms, None, value, [])
    return bytes(builder.build())


def batches(fetched):
    return list(iter(MemoryRecords(bytes(fetched.records)).next_batch, None))


def values(fetched):
    return [record.value for each in batches(fetched) for record in each]


class Wire:
    """A connection whose requests may be pipelined. Each response must come in its turn."""

    def __init__(self, broker):
        self.socket = socket.create_connection((HOST, broker.port), PATIENCE_S)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._reader = self.socket.makefile("rb")
        self._sent = 0

    def close(self):
        self._reader.close()
        self.socket.close()

    def read_frame(self):
        frame = self._reader.read(int.from_bytes(self._reader.read(4)))
        assert frame, "the broker closed the connection"
        return frame

    def send(self, request, response_class, pick=lambda response: response):
        """Returns a function that waits for the response."""
        self._sent = correlation_id = self._sent + 1
        request.with_header(correlation_id)
        self.socket.sendall(request.encode(header=True, framed=True))

        def receive():
            frame = self.read_frame()
            response = response_class.decode(frame, version=request.API_VERSION, header=True)
            assert response.header.correlation_id == correlation_id
            return pick(response)

        return receive

    def producer_id(self):
        request = InitProducerIdRequest(version=4, transactional_id=None)
        return self.send(request, InitProducerIdResponse)().producer_id

    def start_produce(self, topic, records, partition=0, acks=-1, version=8):
        topic_class = ProduceRequest.TopicProduceData
        part = topic_class.PartitionProduceData(index=partition, records=records)
        topics = [topic_class(name=topic, partition_data=[part])]
        request = ProduceRequest(
            version=version, transactional_id=None, acks=acks, timeout_ms=1000, topic_data=topics
        )

        def outcome(response):
            self.produced = result = response.responses[0].partition_responses[0]
            return result.error_code, result.base_offset

        return self.send(request, ProduceResponse, outcome)

    def produce(self, *arguments, **options):
        """Returns the error code and the base offset, and keeps the rest in `produced`."""
        return self.start_produce(*arguments, **options)()

    def start_fetch(self, topic, offset, partitions=(0,), partition_bytes=1 << 20, **options):
        topic_class = FetchRequest.FetchTopic
        parts = [
            topic_class.FetchPartition(
                partition=index, fetch_offset=offset, partition_max_bytes=partition_bytes
            )
            for index in partitions
        ]
        options = {"version": 11, "max_wait_ms": 0, "min_bytes": 1, **options}
        request = FetchRequest(topics=[topic_class(topic=topic, partitions=parts)], **options)
        return self.send(request, FetchResponse, lambda answer: answer.responses[0].partitions)

    def fetch(self, *arguments, **options):
        """Returns a result for each partition."""
        return self.start_fetch(*arguments, **options)()


@pytest.fixture
def rdkafka(broker):
    with ExitStack() as cleanup:
        yield Librdkafka(broker, cleanup)


@pytest.fixture
def wire(broker):
    with closing(Wire(broker)) as wire:
        yield wire


@pytest.fixture
def topic(broker, name):
    """The name of an empty stream with one partition."""
    return broker.create("stream", name)["name"]
