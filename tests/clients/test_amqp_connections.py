"""AMQP: connections, channels, heartbeats, and what is refused on them."""

import time

import amqp_client
import pika
import pytest
from amqp_client import Consumer, refused, send, wait_for_queue
from pika.exceptions import AMQPConnectionError

connect, channel, queue = amqp_client.connect, amqp_client.channel, amqp_client.queue


def test_the_broker_announces_what_works(connect):
    connection = connect()
    assert connection.publisher_confirms_supported
    assert connection.basic_nack_supported
    assert connection.consumer_cancel_notify_supported
    assert not connection.exchange_exchange_bindings_supported


def test_a_virtual_host_is_a_namespace(connect, queue, name):
    other = connect(virtual_host="default", credentials=pika.PlainCredentials("any", "one"))
    assert other.channel().queue_declare(queue, passive=True).method.queue == queue
    with pytest.raises(AMQPConnectionError, match=f"530.*{name}"):
        connect(virtual_host=name)


def test_amqplain_logs_in(connect):
    class AmqPlain(pika.PlainCredentials):
        def response_for(self, start):
            assert b"AMQPLAIN" in start.mechanisms.split()
            table = []
            pika.data.encode_table(table, {"LOGIN": self.username, "PASSWORD": self.password})
            return "AMQPLAIN", b"".join(table)[4:]

    assert connect(credentials=AmqPlain("any", "one")).channel().is_open


def test_channels_count_their_own_tags_and_their_numbers_are_reused(connect, queue):
    connection = connect()
    for _ in range(2):
        channels = [connection.channel(number) for number in (1, 2, 2047)]
        for channel in channels:
            channel.confirm_delivery()
            send(channel, queue, b"")
            assert channel.basic_get(queue, auto_ack=True)[0].delivery_tag == 1
        for channel in channels:
            channel.close()


def test_heartbeats_keep_a_connection_and_silence_ends_one(broker, connect, channel, queue):
    send(channel, queue, b"held")
    beating = connect(heartbeat=1)
    started = time.monotonic()
    # pika sends heartbeats only while its connection is waited on, and this one never is again.
    connect(heartbeat=1).channel().basic_get(queue)
    consumer = Consumer(beating.channel(), queue)
    received = beating._impl.frames_received
    assert consumer.take(1)[0].method.redelivered
    assert time.monotonic() - started >= 1.9
    assert beating._impl.frames_received - received > 3, "nothing came but the message"
    wait_for_queue(broker, queue, unacked=1, consumers=1)


def test_a_missing_queue_or_exchange_is_404(channel, queue):
    missing = f"{queue}x"
    for attempt in (
        lambda other: other.queue_declare(missing, passive=True),
        lambda other: other.queue_bind(missing, "amq.topic", "a"),
        lambda other: other.queue_bind(queue, missing, "a"),
        lambda other: other.queue_purge(missing),
        lambda other: other.basic_get(missing),
        lambda other: other.exchange_declare(missing, passive=True),
        lambda other: Consumer(other, missing),
        lambda other: Consumer(other, f"$subscription/{missing}"),
        lambda other: (other.confirm_delivery(), other.basic_publish(missing, "a", b"")),
    ):
        with refused(404, missing):
            attempt(channel.connection.channel())


def test_built_in_exchanges_and_reserved_names_are_protected(channel, queue):
    channel.exchange_declare("amq.topic", passive=True)
    channel.exchange_declare("amq.topic", "topic", durable=True)
    for code, text, attempt in [
        (406, "inequivalent", lambda other: other.exchange_declare("amq.topic", "fanout")),
        (403, "built in", lambda other: other.exchange_delete("amq.topic")),
        (403, "default exchange", lambda other: other.queue_bind(queue, "", "a")),
        (403, "reserved", lambda other: other.queue_declare("amq.mine")),
        (403, "reserved", lambda other: other.queue_declare("$subscription/a")),
        (406, "stream", lambda other: Consumer(other, "$stream/a")),
    ]:
        with refused(code, text):
            attempt(channel.connection.channel())


def test_arguments_that_would_be_broken_promises_are_refused_by_name(channel, queue):
    for key, value in {
        "x-message-ttl": 1000,
        "x-expires": 1000,
        "x-max-length": 1,
        "x-max-priority": 5,
        "x-dead-letter-exchange": "",
        "x-single-active-consumer": True,
        "x-queue-type": "stream",
    }.items():
        with refused(406, key):
            channel.connection.channel().queue_declare(f"{queue}x", arguments={key: value})
    for key, value in {"x-priority": 1, "x-stream-offset": "first"}.items():
        with refused(406, key):
            Consumer(channel.connection.channel(), queue, arguments={key: value})


def test_a_bad_message_closes_its_channel_and_is_not_queued(channel, queue):
    for text, body, properties in [
        ("expiration", b"", {"expiration": "soon"}),
        ("size", bytes(16 << 20), {}),
        ('"CC"', b"", {"headers": {"CC": ["other"]}}),
        ('"BCC"', b"", {"headers": {"BCC": ["other"]}}),
    ]:
        other = channel.connection.channel()
        other.confirm_delivery()
        with refused(406, text):
            send(other, queue, body, **properties)
    assert channel.queue_declare(queue, passive=True).method.message_count == 0


def test_unsupported_methods_close_the_connection_with_540(connect):
    for text, attempt in {
        "exchange.declare": lambda channel: channel.exchange_declare("own", "topic"),
        "exchange.bind": lambda channel: channel.exchange_bind("amq.topic", "amq.topic", "a"),
        "tx.select": lambda channel: channel.tx_select(),
        "channel.flow": lambda channel: channel.flow(False),
        "prefetch_size": lambda channel: channel.basic_qos(prefetch_size=1),
        "requeue=false": lambda channel: channel.basic_recover(requeue=False),
    }.items():
        with refused(540, text):
            attempt(connect().channel())
