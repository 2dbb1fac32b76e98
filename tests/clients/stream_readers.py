"""What the tests of stream readers share: one reader for both protocols, and filling a stream."""

from collections import defaultdict, namedtuple
from contextlib import ExitStack, closing, suppress

import pika
import pytest
from amqp_client import Consumer, until
from broker import HOST
from kafka_client import Wire, batch
from mqtt_client import V5, Client
from pika.exceptions import AMQPConnectionError

Record = namedtuple("Record", "partition offset body")


def connect_amqp(broker):
    return pika.BlockingConnection(pika.ConnectionParameters(HOST, broker.port))


def record_of(message):
    """What an MQTT 5 message says of its record."""
    user = dict(message.properties.UserProperty)
    return Record(int(user["stream-partition"]), int(user["stream-offset"]), message.payload)


def by_partition(records):
    """The offsets of each partition, in the order in which they came."""
    offsets = defaultdict(list)
    for record in records:
        offsets[record.partition].append(record.offset)
    return offsets


def bodies(records):
    return [record.body for record in records]


def append(broker, stream, values, partition=0, **options):
    """Produces one batch."""
    with closing(Wire(broker)) as wire:
        assert wire.produce(stream, batch(values, **options), partition=partition)[0] == 0


def alter(broker, stream, **settings):
    broker.api("PATCH", f"namespaces/default/streams/{stream}", settings)


def declare(channel, name, **arguments):
    arguments = {"x-queue-type": "stream", **arguments}
    return channel.queue_declare(name, durable=True, arguments=arguments).method


def consume(channel, queue, start="first", **arguments):
    return Consumer(channel, queue, arguments={"x-stream-offset": start, **arguments})


def count(channel, queue):
    return channel.queue_declare(queue, passive=True).method.message_count


def session(broker, name, version=V5, **options):
    lasting = {"SessionExpiryInterval": 3600} if version == V5 else {}
    return Client(broker, version, name, clean=False, manual_ack=True, **lasting, **options)


def records(client, count):
    return [record_of(message) for message in client.take(count)]


class AmqpReader:
    """With a `window` it acknowledges what is taken from it, and otherwise nothing."""

    def __init__(self, broker, stream, start, window):
        self._connection = connect_amqp(broker)
        self._channel = self._connection.channel()
        self._channel.basic_qos(prefetch_count=window or 0)
        self._is_acknowledged = bool(window)
        self._cancels = []
        self._channel.add_on_cancel_callback(self._cancels.append)
        arguments = {} if start is None else {"x-stream-offset": start}
        self._consumer = Consumer(self._channel, stream, auto_ack=not window, arguments=arguments)

    def take(self, count):
        records = []
        for _ in range(count):
            [(method, properties, body)] = self._consumer.take(1)
            if self._is_acknowledged:
                self._channel.basic_ack(method.delivery_tag)
            headers = properties.headers
            partition = headers.get("x-stream-partition", 0)
            records.append(Record(partition, headers["x-stream-offset"], body))
        return records

    def expect_cancel(self):
        until(self._connection, lambda: self._cancels, "basic.cancel")

    def close(self):
        with suppress(AMQPConnectionError):
            self._connection.close()


class MqttReader:
    def __init__(self, broker, stream, start, window):
        self._client = Client(broker, V5, manual_ack=True, ReceiveMaximum=window or 1)
        user = None if start is None else {"stream-offset": str(start)}
        qos = 1 if window else 0
        assert self._client.subscribe(f"$stream/{stream}", qos=qos, user=user) == [qos]

    def take(self, count):
        records = []
        for _ in range(count):
            [message] = self._client.take(1)
            self._client.ack(message)
            records.append(record_of(message))
        return records

    def expect_cancel(self):
        self._client.expect_close(0x98, "stream was deleted")

    def close(self):
        if connection := self._client.paho.socket():
            connection.close()


@pytest.fixture
def read(protocol):
    """Starts readers on each protocol, and closes them after the test."""
    kind = {"amqp": AmqpReader, "mqtt": MqttReader}[protocol]
    with ExitStack() as cleanup:
        yield lambda broker, stream, start=None, window=100: cleanup.enter_context(
            closing(kind(broker, stream, start, window))
        )
