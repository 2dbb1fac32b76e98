"""What the AMQP tests share: pika connections, a consumer that collects, and refusals."""

import time
from collections import deque, namedtuple
from contextlib import contextmanager, suppress

import pika
import pytest
from broker import HOST, PATIENCE_S, wait_for
from pika.exceptions import AMQPConnectionError, ChannelClosedByBroker, ConnectionClosedByBroker

Delivery = namedtuple("Delivery", "method properties body")


def numbered(start, stop):
    return [b"%d" % number for number in range(start, stop)]


def send(channel, queue, *bodies, **properties):
    for body in bodies:
        channel.basic_publish("", queue, body, pika.BasicProperties(**properties))


def drain(channel, queue):
    """The bodies of all that is ready now."""
    return list(iter(lambda: channel.basic_get(queue, auto_ack=True)[2], None))


def bound(channel, exchange, key="", **arguments):
    """A new exclusive queue with one binding."""
    queue = channel.queue_declare("", exclusive=True).method.queue
    channel.queue_bind(queue, exchange, key, arguments)
    return queue


def until(connection, condition, what):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        connection.process_data_events(0.02)


def wait_for_queue(broker, name, **state):
    wait_for(lambda: state.items() <= broker.show("queue", name).items(), f"the queue's {state}")


@contextmanager
def refused(code, text=""):
    """Expects the broker to close the channel, or for a code from 500 up the connection."""
    with pytest.raises(ChannelClosedByBroker if code < 500 else ConnectionClosedByBroker) as error:
        yield
    assert error.value.reply_code == code
    assert text in error.value.reply_text


class Consumer:
    def __init__(self, channel, queue, **options):
        self.channel = channel
        self.inbox = deque()
        self.tag = channel.basic_consume(
            queue, lambda _, *delivery: self.inbox.append(Delivery(*delivery)), **options
        )

    def take(self, count):
        until(self.channel.connection, lambda: len(self.inbox) >= count, f"{count} messages")
        return [self.inbox.popleft() for _ in range(count)]

    def bodies(self, count):
        return [delivery.body for delivery in self.take(count)]


@pytest.fixture
def connect(broker):
    """Makes connections to the shared broker, and closes them after the test."""
    connections = []

    def connect(**options):
        parameters = pika.ConnectionParameters(HOST, broker.port, **options)
        connections.append(pika.BlockingConnection(parameters))
        return connections[-1]

    yield connect
    for connection in connections:
        with suppress(AMQPConnectionError):
            connection.close()


@pytest.fixture
def channel(connect):
    """A channel on which each publish waits for its confirm."""
    channel = connect().channel()
    channel.confirm_delivery()
    return channel


@pytest.fixture
def queue(channel, name):
    """The name of an empty durable queue."""
    return channel.queue_declare(name, durable=True).method.queue
