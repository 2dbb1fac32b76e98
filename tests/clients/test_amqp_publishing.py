"""AMQP: confirms, returns, and messages that arrive as they were published."""

import os
from datetime import UTC, datetime
from decimal import Decimal

import amqp_client
import pika
import pytest
from amqp_client import Consumer, drain, numbered, send, until
from pika.exceptions import NackError, UnroutableError

connect, channel, queue = amqp_client.connect, amqp_client.channel, amqp_client.queue


def test_pipelined_publishes_are_each_confirmed_once(connect, channel, queue):
    channel.queue_declare(f"{queue}-transient")
    publisher, selected, open_tags, wrong = connect().channel(), [], set(range(1, 601)), []

    def confirmed(frame):
        tag = frame.method.delivery_tag
        if frame.method.NAME != "Basic.Ack" or tag not in open_tags:
            wrong.append(frame.method)
        open_tags.difference_update(range(tag + 1) if frame.method.multiple else [tag])

    # The blocking adapter would wait for each confirm; the channel under it does not.
    publisher._impl.confirm_delivery(confirmed, selected.append)
    until(publisher.connection, lambda: selected, "confirm.select-ok")
    for body in numbered(0, 200):
        for target in (queue, f"{queue}-missing", f"{queue}-transient"):
            publisher._impl.basic_publish("", target, body)
    until(publisher.connection, lambda: not open_tags, "every confirm")
    assert not wrong
    assert Consumer(channel, queue).bodies(200) == numbered(0, 200)


def test_each_pipelined_publish_to_a_full_queue_gets_its_own_nack(connect, channel, queue):
    full = {"x-max-length": 0, "x-overflow": "reject-publish"}
    channel.queue_declare(f"{queue}-full", durable=True, arguments=full)
    publisher, selected, outcomes = connect().channel(), [], {}

    def answered(frame):
        tag = frame.method.delivery_tag
        assert tag not in outcomes
        for each in range(1, tag + 1) if frame.method.multiple else [tag]:
            outcomes.setdefault(each, frame.method.NAME)

    publisher._impl.confirm_delivery(answered, selected.append)
    until(publisher.connection, lambda: selected, "confirm.select-ok")
    for target in [queue, queue, f"{queue}-full"] * 100:
        publisher._impl.basic_publish("", target, b"")
    until(publisher.connection, lambda: len(outcomes) == 300, "every outcome")
    expected = ["Basic.Ack", "Basic.Ack", "Basic.Nack"] * 100
    assert [outcomes[tag] for tag in range(1, 301)] == expected
    with pytest.raises(NackError) as error:
        channel.basic_publish("", f"{queue}-full", b"", mandatory=True)
    assert not error.value.messages


def test_cc_and_bcc_add_keys_and_only_cc_is_seen(channel, name):
    first, copied, blind = (channel.queue_declare(name + it).method.queue for it in "abc")
    headers = {"CC": [copied, first, 7], "own": 1}
    send(channel, first, b"once", headers={**headers, "BCC": [blind, copied, f"{name}x"]})
    for queue in (first, copied, blind):
        method, properties, _ = channel.basic_get(queue)
        assert (method.routing_key, method.message_count, properties.headers) == (first, 0, headers)


def test_a_copy_that_is_routed_keeps_a_mandatory_message_from_returning(channel, queue):
    def publish(*keys):
        properties = pika.BasicProperties(headers={"BCC": list(keys)})
        channel.basic_publish("amq.direct", f"{queue}x", b"copy", properties, mandatory=True)

    channel.queue_bind(queue, "amq.direct", queue)
    publish(queue)
    with pytest.raises(UnroutableError) as error:
        publish(f"{queue}y")
    assert error.value.messages[0].properties.headers == {}
    assert drain(channel, queue) == [b"copy"]


def test_a_mandatory_message_returns_only_if_it_reaches_nothing(channel, queue):
    properties = pika.BasicProperties(message_id="m")
    for exchange in ("", "amq.topic"):
        channel.basic_publish(exchange, f"{queue}.x", b"dropped")
        with pytest.raises(UnroutableError) as error:
            channel.basic_publish(exchange, f"{queue}.x", b"back", properties, mandatory=True)
        (got,) = error.value.messages
        assert (got.method.reply_code, got.method.exchange) == (312, exchange)
        assert (got.method.routing_key, got.body) == (f"{queue}.x", b"back")
        assert got.properties.message_id == "m"
    channel.queue_bind(queue, "amq.topic", f"{queue}.x")
    channel.basic_publish("amq.topic", f"{queue}.x", b"routed", mandatory=True)
    assert Consumer(channel, queue).bodies(1) == [b"routed"]


def test_a_mandatory_message_returns_without_confirms_too(connect, queue):
    channel, returned = connect().channel(), []
    channel.add_on_return_callback(lambda *message: returned.append(message[-1]))
    channel.basic_publish("", queue, b"routed", mandatory=True)
    channel.basic_publish("", f"{queue}x", b"back", mandatory=True)
    until(channel.connection, lambda: returned, "basic.return")
    assert returned == [b"back"]


def test_unconfirmed_publishes_keep_their_order_and_outlive_their_connection(
    connect, channel, queue
):
    with connect() as connection:
        publisher = connection.channel()
        for number, body in enumerate(numbered(0, 300)):
            send(publisher, queue, body, delivery_mode=1 + number % 2)
    assert Consumer(channel, queue, auto_ack=True).bodies(300) == numbered(0, 300)


def test_every_property_and_header_type_arrives_unchanged(channel, queue):
    scalars = {
        "text": "é水",
        "empty": "",
        "bytes": b"\0\xff",
        "flag": True,
        "int": -7,
        "long": 1 << 40,
        "decimal": Decimal("3.14"),
        "time": datetime(2020, 1, 2, 3, 4, 5, tzinfo=UTC),
        "void": None,
    }
    properties = {
        "content_type": "text/plain",
        "content_encoding": "gzip",
        "headers": {**scalars, "table": {"inner": scalars}, "array": list(scalars.values())},
        "delivery_mode": 2,
        "priority": 9,
        "correlation_id": "c",
        "reply_to": "r.a/b",
        "expiration": "600000",
        "message_id": "m",
        "timestamp": 1_600_000_000,
        "type": "t",
        "user_id": "guest",
        "app_id": "a",
        "cluster_id": "k",
    }
    consumer = Consumer(channel, queue)
    for given in (properties, {}, {"headers": {}}):
        send(channel, queue, b"", **given)
        assert vars(consumer.take(1)[0].properties) == vars(pika.BasicProperties(**given))


def test_field_types_that_pika_never_sends_arrive_byte_for_byte(monkeypatch, channel, queue):
    widths = {"b": 1, "B": 1, "s": 2, "u": 2, "i": 4, "L": 8, "f": 4, "d": 8}
    table = b"".join(b"\1" + tag.encode() * 2 + b"\x81" * size for tag, size in widths.items())
    encoded, received = b"\x20\0" + len(table).to_bytes(4) + table, []
    monkeypatch.setattr(pika.BasicProperties, "encode", lambda _: [encoded])
    monkeypatch.setattr(pika.BasicProperties, "decode", lambda _, raw: received.append(raw))
    send(channel, queue, b"")
    channel.basic_get(queue)
    assert received == [encoded]


@pytest.mark.parametrize(("publisher_max", "consumer_max"), [(4096, 131072), (131072, 4096)])
def test_bodies_of_any_size_cross_frame_sizes(
    monkeypatch, connect, queue, publisher_max, consumer_max
):
    # pika has RabbitMQ's minimum of 8192; other clients ask for the specification's.
    monkeypatch.setattr(pika.spec, "FRAME_MIN_SIZE", 4096)
    bodies = [os.urandom(size) for size in (0, 1, 4088, 4089, 131064, 131065, 3 << 20, 0)]
    send(connect(frame_max=publisher_max).channel(), queue, *bodies, delivery_mode=2)
    consumer = Consumer(connect(frame_max=consumer_max).channel(), queue)
    assert consumer.bodies(len(bodies)) == bodies
    assert consumer.channel.connection._impl.frames_received > (3 << 20) / consumer_max
