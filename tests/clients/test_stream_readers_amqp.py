"""AMQP: a stream as RabbitMQ's applications declare, feed and consume one."""

import asyncio
from datetime import UTC, datetime
from decimal import Decimal

import aio_pika
import amqp_client
import kafka_client
import pika
import pytest
from amqp_client import Consumer, drain, numbered, refused, send
from broker import PATIENCE_S, wait_for
from kafka_client import produce
from mqtt_client import V5, Client
from pika.exceptions import UnroutableError
from queues import three_shards
from stream_readers import append, consume, count, declare

connect, channel, rdkafka = amqp_client.connect, amqp_client.channel, kafka_client.rdkafka
pytestmark = three_shards


def settled(consumer):
    """The bodies that have come by the time that two further requests are answered."""
    for _ in range(2):
        consumer.channel.exchange_declare("amq.topic", passive=True)
    consumer.channel.connection.process_data_events(0)
    return consumer.bodies(len(consumer.inbox))


@pytest.fixture
def stream(channel, name):
    return declare(channel, name).queue


def test_a_declared_stream_takes_messages_by_name_and_keeps_them(broker, channel, name):
    limits = {"x-max-age": "7D", "x-max-length-bytes": 10**9}
    declare(channel, name, **limits)
    shown = broker.show("stream", name)
    assert (shown["retention_ms"], shown["retention_bytes"]) == (7 * 86_400_000, 10**9)
    send(channel, name, *numbered(0, 5))
    for queue in (name, f"$stream/{name}"):
        got = consume(channel, queue).take(5)
        assert [it.properties.headers for it in got] == [{"x-stream-offset": n} for n in range(5)]
        assert {(it.method.exchange, it.method.routing_key) for it in got} == {("", name)}
        channel.basic_ack(got[-1].method.delivery_tag, multiple=True)
        assert count(channel, queue) == 5
    assert declare(channel, name, **limits).message_count == 5


@pytest.mark.parametrize(
    "properties",
    [
        {},
        {"headers": {"region": "eu"}, "content_type": "text/csv", "message_id": "m1"},
        {"timestamp": 1_700_000_000, "priority": 3, "expiration": "1", "reply_to": "replies"},
        {"headers": {"n": 1, "ok": True, "at": {"x": [1, "2"]}, "price": Decimal("1.50")}},
    ],
    ids=["bare", "text", "fields", "typed"],
)
def test_a_message_comes_back_as_it_was_published(channel, stream, properties):
    channel.queue_bind(stream, "amq.direct", stream)
    sent = pika.BasicProperties(delivery_mode=2, **properties)
    channel.basic_publish("amq.direct", stream, b"body", sent)
    [(method, got, body)] = consume(channel, stream).take(1)
    assert (method.exchange, method.routing_key, body) == ("amq.direct", stream, b"body")
    assert vars(got) == vars(sent) | {"headers": (sent.headers or {}) | {"x-stream-offset": 0}}


def test_a_produced_record_has_the_streams_topic_and_its_true_offset(channel, rdkafka, name):
    declare(channel, f"{name}.eu")
    headers = {"x-topic": "forged", "x-stream-offset": "77", "x-stream-partition": "3"}
    record = {"key": "k", "value": "v", "timestamp": 1_700_000_000_000, "headers": headers}
    produce(rdkafka.producer(), f"{name}.eu", [record])
    [(method, got, _)] = consume(channel, f"{name}.eu").take(1)
    assert (method.exchange, method.routing_key) == ("amq.topic", f"{name}.eu")
    assert got.headers == {"x-topic": "forged", "x-key": "k", "x-stream-offset": 0}
    assert got.timestamp == 1_700_000_000


def test_a_timestamp_starts_at_the_first_record_since(broker, channel, stream):
    append(broker, stream, numbered(0, 3), timestamps_ms=[1_000_000, 2_000_000, 3_000_000])
    assert consume(channel, stream, datetime.fromtimestamp(2000, UTC)).bodies(2) == [b"1", b"2"]


def test_one_partition_can_be_read_alone(broker, channel, name):
    broker.create("stream", name, partitions=3)
    for partition in range(3):
        append(broker, name, [b"%d" % partition], partition)
    consumer = consume(channel, name, **{"x-stream-partition": 1})
    assert consumer.take(1)[0].properties.headers["x-stream-partition"] == 1
    append(broker, name, [b"more"], 1)
    assert consumer.bodies(1) == [b"more"]
    with refused(404, "no partition 3"):
        consume(channel, name, **{"x-stream-partition": 3})


def test_a_filter_picks_records_by_their_filter_value(channel, stream):
    for body in (b"eu", b"us", b"none", b"asia", b"eu"):
        headers = None if body == b"none" else {"x-stream-filter-value": body.decode()}
        send(channel, stream, body, headers=headers)
    for arguments, expected in [
        ({"x-stream-filter": "eu"}, [b"eu", b"eu"]),
        ({"x-stream-filter": ["us", "asia"]}, [b"us", b"asia"]),
        ({"x-stream-filter": "us", "x-stream-match-unfiltered": True}, [b"us", b"none"]),
    ]:
        assert consume(channel, stream, **arguments).bodies(2) == expected


@pytest.mark.parametrize("is_global", [False, True], ids=["per-consumer", "global"])
def test_every_settlement_only_opens_the_window(channel, stream, is_global):
    send(channel, stream, *numbered(0, 9))
    channel.basic_qos(prefetch_count=2, global_qos=is_global)
    consumer = consume(channel, stream)
    assert consumer.bodies(2) == [b"0", b"1"]
    for settle, expected in [
        (lambda: channel.basic_ack(1), [b"2"]),
        (lambda: channel.basic_nack(2, requeue=True), [b"3"]),
        (lambda: channel.basic_reject(3, requeue=False), [b"4"]),
        (lambda: channel.basic_recover(requeue=True), [b"5", b"6"]),
    ]:
        assert settled(consumer) == []
        settle()
        assert consumer.bodies(len(expected)) == expected


def test_an_ack_in_a_transaction_opens_the_window_at_the_commit(channel, stream):
    send(channel, stream, b"0", b"1")
    worker = channel.connection.channel()
    worker.tx_select()
    worker.basic_qos(prefetch_count=1)
    consumer = consume(worker, stream)
    worker.basic_ack(consumer.take(1)[0].method.delivery_tag)
    assert settled(consumer) == []
    worker.tx_commit()
    assert consumer.bodies(1) == [b"1"]


def test_consumers_that_share_a_prefetch_take_turns(channel, stream):
    send(channel, stream, *numbered(0, 30))
    channel.basic_qos(prefetch_count=1, global_qos=True)
    tags = []

    def acknowledge(_, method, *__):
        tags.append(method.consumer_tag)
        channel.basic_ack(method.delivery_tag)

    for _ in range(3):
        channel.basic_consume(stream, acknowledge, arguments={"x-stream-offset": "first"})
    amqp_client.until(channel.connection, lambda: len(tags) == 90, "every delivery")
    assert len(set(tags[:10])) == 3


def test_a_cancelled_consumer_gets_no_more_and_may_still_acknowledge(channel, stream):
    consumer = consume(channel, stream)
    send(channel, stream, b"before")
    [delivery] = consumer.take(1)
    channel.basic_cancel(consumer.tag)
    channel.basic_ack(delivery.method.delivery_tag)
    send(channel, stream, b"after")
    assert consume(channel, stream).bodies(2) == [b"before", b"after"]
    assert not consumer.inbox


def test_a_queue_goes_before_a_stream_of_its_name(broker, connect, channel, stream):
    send(channel, stream, b"to the stream")
    channel.queue_declare(stream, durable=True)
    send(channel, stream, b"to the queue")
    assert drain(channel, stream) == [b"to the queue"]
    with refused(406, "x-stream-offset"):
        consume(connect().channel(), stream)
    with refused(406, "x-queue-type"):
        declare(connect().channel(), stream)
    channel.queue_delete(stream)
    publisher = Client(broker, V5)
    publisher.publish(f"$queue/{stream}", b"over MQTT")
    publisher.disconnect()
    assert consume(channel, stream).bodies(2) == [b"to the stream", b"over MQTT"]


def test_a_deleted_stream_is_gone_for_publishers_and_starts_empty_again(channel, stream):
    send(channel, stream, b"old")
    channel.queue_delete(stream)
    with pytest.raises(UnroutableError):
        channel.basic_publish("", stream, b"lost", mandatory=True)
    with refused(404, stream):
        consume(channel.connection.channel(), f"$stream/{stream}")
    assert declare(channel, stream).message_count == 0


def test_get_and_purge_are_refused_as_in_rabbitmq(connect, channel, stream):
    send(channel, stream, b"kept")
    for queue in (stream, f"$stream/{stream}"):
        with refused(540, "is a stream"):
            connect().channel().basic_get(queue)
        with refused(540, "is a stream"):
            connect().channel().queue_purge(queue)
    assert count(channel, stream) == 1


def test_a_redeclaration_must_agree_in_its_limits_alone(broker, channel, name):
    declare(channel, name, **{"x-max-age": "1h"})
    tuning = {"x-stream-max-segment-size-bytes": 10**6, "x-initial-cluster-size": 3}
    declare(channel, name, **{"x-max-age": "60m", "x-queue-leader-locator": "balanced", **tuning})
    wait_for(lambda: "x-initial-cluster-size 3, but is not replicated" in broker.log, "a warning")
    for key, value in [("x-max-age", "2h"), ("x-max-length-bytes", 1)]:
        with refused(406, f"inequivalent arg '{key}'"):
            declare(channel.connection.channel(), name, **{"x-max-age": "1h", key: value})


def test_a_wrong_declaration_is_named_and_creates_nothing(channel, name):
    for key, value in [
        ("x-max-age", "soon"),
        ("x-max-age", 5),
        ("x-max-length-bytes", -1),
        ("x-initial-cluster-size", 0),
        ("x-stream-unknown", 1),
        ("x-message-ttl", 1000),
        ("x-max-length", 10),
        ("x-dead-letter-exchange", "dead"),
    ]:
        with refused(406, key):
            declare(channel.connection.channel(), name, **{key: value})
    for text, flags in [
        ("non-durable", {}),
        ("exclusive", {"durable": True, "exclusive": True}),
        ("auto-delete", {"durable": True, "auto_delete": True}),
    ]:
        with refused(406, text):
            arguments = {"x-queue-type": "stream"}
            channel.connection.channel().queue_declare(name, arguments=arguments, **flags)
    with refused(406, "not a legal Kafka topic"):
        declare(channel.connection.channel(), "a b")
    with refused(404):
        count(channel, name)


def test_a_wrong_consumer_argument_is_named(channel, stream):
    for key, value in [
        ("x-stream-offset", "soon"),
        ("x-stream-offset", -1),
        ("x-stream-offset", True),
        ("x-stream-partition", "0"),
        ("x-stream-filter", [1]),
        ("x-stream-unknown", 1),
    ]:
        with refused(406, key):
            Consumer(channel.connection.channel(), stream, arguments={key: value})


def test_aio_pika_declares_publishes_and_iterates_from_an_offset(broker, name):
    async def run():
        async with await aio_pika.connect(f"amqp://guest:guest@{broker.address}/") as connection:
            channel = await connection.channel()
            await channel.set_qos(prefetch_count=2)
            arguments = {"x-queue-type": "stream"}
            stream = await channel.declare_queue(name, durable=True, arguments=arguments)
            for body in numbered(0, 10):
                await channel.default_exchange.publish(aio_pika.Message(body), name)
            async with stream.iterator(arguments={"x-stream-offset": 4}) as messages:
                for offset in range(4, 10):
                    message = await anext(messages)
                    await message.ack()
                    assert message.headers["x-stream-offset"] == offset == int(message.body)
            await stream.delete()

    asyncio.run(asyncio.wait_for(run(), PATIENCE_S))
