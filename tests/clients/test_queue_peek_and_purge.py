"""Looking into a queue, and emptying it."""

import base64
import time

import pytest
from parties import Mqtt, numbered, payloads
from queues import LONG_MS, api_error, channel_error, three_shards

pytestmark = three_shards


def peek(queues, queue, **options):
    return [it["payload"].encode() for it in queues.api("POST", queue, "peek", **options)["items"]]


def test_a_peek_shows_the_message_and_leaves_it_as_it_was(queues, publisher):
    queue, before_ms = queues.declare(), time.time() * 1000
    publisher.publish(queue, b"text", b"\xff\x00", headers={"mine": "kept"})
    text, binary = queues.api("POST", queue, "peek", count=5)["items"]
    assert (text["topic"], text["payload"], text["delivery_count"]) == (queue, "text", 0)
    assert {"name": "mine", "value": "kept"} in text["headers"]
    assert before_ms - 1000 <= text["published_at_ms"] <= time.time() * 1000 + 1000
    assert base64.b64decode(binary["payload_base64"]) == b"\xff\x00"
    got = [(it.payload, it.redelivered) for it in queues.drain(queue)]
    assert got == [(b"text", False), (b"\xff\x00", False)]


def test_the_command_line_peeks_without_consuming(broker, queues):
    queue = queues.declare()
    queues.send(queue, b"first", b"second", b"third")
    shown = broker.cli("queue", "peek", queue, "--skip", "1", "--count", "1").stdout
    assert [it in shown for it in [b"first", b"second", b"third"]] == [False, True, False]
    queues.wait(queue, ready=3, unacked=0)


def test_a_peek_is_in_the_order_of_delivery_with_the_delayed_last_and_the_held_left_out(queues):
    queue = queues.declare(max_priority=5)
    queues.send(queue, b"delayed", headers={"x-delay": LONG_MS})
    queues.send(queue, b"held", b"returned", b"plain")
    _, returned = (queues.amqp.get(queue, ack=False) for _ in range(2))
    queues.amqp.requeue(returned)
    queues.send(queue, b"urgent", priority=5)
    items = queues.api("POST", queue, "peek", count=10)["items"]
    assert [(it["payload"], it["delivery_count"], bool(it.get("due_at_ms"))) for it in items] == [
        ("urgent", 0, False),
        ("returned", 1, False),
        ("plain", 0, False),
        ("delayed", 0, True),
    ]


def test_a_peek_pages_through_a_long_backlog(queues):
    queue, sent = queues.declare(), numbered(0, 2500)
    queues.connect(Mqtt).publish(queue, *sent)
    pages = [peek(queues, queue, skip=skip, count=1000) for skip in range(0, 4000, 1000)]
    assert pages == [sent[:1000], sent[1000:2000], sent[2000:], []]


def test_a_peek_at_large_messages_ends_at_its_size_limit(queues):
    queue = queues.declare()
    queues.send(queue, *[bytes([letter]) * (6 << 20) for letter in b"abcde"])
    assert [it[:1] for it in peek(queues, queue, count=5)] == [b"a", b"b", b"c"]


@pytest.mark.parametrize("way", ["amqp", "api", "cli"])
def test_a_purge_discards_what_waits_and_leaves_what_is_held(queues, protocol, way):
    queue = queues.declare(max_priority=3)
    queues.send(queue, *numbered(0, 5))
    consumer = queues.consume(queue, protocol, window=2)
    consumer.take(2)
    queues.send(queue, b"urgent", priority=3)
    match way:
        case "amqp":
            assert queues.amqp.channel.queue_purge(queue).method.message_count == 4
        case "api":
            assert queues.api("POST", queue, "purge") == {"discarded": 4}
        case "cli":
            assert queues.cli("queue", "purge", queue) == [{"discarded": 4}]
    queues.send(queue, b"later")
    consumer.close()
    assert payloads(queues.take(queue, 3)) == [b"0", b"1", b"later"]


def test_a_purge_discards_delayed_messages_and_makes_room(queues):
    queue = queues.declare(max_length_bytes=4, overflow="reject-publish")
    queues.send(queue, b"", headers={"x-delay": LONG_MS})
    assert queues.amqp.offer(queue, b"full", b"over") == [True, False]
    queues.api("POST", queue, "purge")
    queues.wait(queue, ready=0, ready_bytes=0, delayed=0)
    assert queues.amqp.offer(queue, b"room") == [True]


@pytest.mark.parametrize("action", ["peek", "purge"])
def test_a_missing_queue_is_named(queues, name, action):
    with api_error(404, name):
        queues.api("POST", name, action)


def test_delayed_messages_count_when_a_queue_is_deleted(broker, queues):
    queue = queues.declare()
    queues.send(queue, b"delayed", headers={"x-delay": LONG_MS})
    with channel_error(406):
        queues.connect().channel.queue_delete(queue, if_empty=True)
    assert broker.delete("queue", queue) == {"discarded": 1}
