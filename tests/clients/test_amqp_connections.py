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
    assert connection.exchange_exchange_bindings_supported
    for name in ("connection.blocked", "consumer_priorities", "direct_reply_to"):
        assert connection._impl.server_capabilities[name]


def test_a_secret_can_be_updated(channel):
    channel.connection.update_secret("guest", "renewed")
    assert channel.flow(True)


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


def test_reserved_queue_names_are_protected(channel):
    for code, text, attempt in [
        (403, "reserved", lambda other: other.queue_declare("amq.mine")),
        (403, "reserved", lambda other: other.queue_declare("$subscription/a")),
        (403, "reserved", lambda other: other.queue_declare("$stream/a")),
    ]:
        with refused(code, text):
            attempt(channel.connection.channel())


def test_a_bad_message_closes_its_channel_and_is_not_queued(channel, queue):
    for text, body, properties in [
        ("expiration", b"", {"expiration": "soon"}),
        ("size", bytes(16 << 20), {}),
        ("expiration", b"", {"expiration": "-1"}),
        ("user_id", b"", {"user_id": "somebody else"}),
        ('"CC"', b"", {"headers": {"CC": queue}}),
        ('"BCC"', b"", {"headers": {"BCC": 1}}),
        ("1024 keys", b"", {"headers": {"CC": [queue] * 1000, "BCC": [queue] * 25}}),
    ]:
        other = channel.connection.channel()
        other.confirm_delivery()
        with refused(406, text):
            send(other, queue, body, **properties)
    assert channel.queue_declare(queue, passive=True).method.message_count == 0


def test_what_rabbitmq_lacks_too_closes_the_connection_with_540(connect):
    for text, attempt in {
        "active=false": lambda channel: channel.flow(False),
        "prefetch_size": lambda channel: channel.basic_qos(prefetch_size=1),
        "requeue=false": lambda channel: channel.basic_recover(requeue=False),
    }.items():
        with refused(540, text):
            attempt(connect().channel())
