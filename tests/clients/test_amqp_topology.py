"""AMQP: declaring, binding, purging and deleting."""

from concurrent.futures import ThreadPoolExecutor

import amqp_client
import pytest
from amqp_client import Consumer, numbered, refused, send, until
from api_client import listed
from broker import wait_for
from pika.exceptions import ChannelClosedByBroker, UnroutableError

connect, channel, queue = amqp_client.connect, amqp_client.channel, amqp_client.queue


def wait_until_deleted(broker, name):
    def names():
        return [each["name"] for each in listed(broker, "queues")]

    wait_for(lambda: name not in names(), "the queue to go")


def test_a_declaration_counts_messages_and_consumers(channel, queue):
    send(channel, queue, *numbered(0, 3))
    channel.basic_qos(prefetch_count=1)
    Consumer(channel, queue).take(1)
    for options in ({"passive": True}, {"durable": True}):
        found = channel.queue_declare(queue, **options).method
        assert (found.queue, found.message_count, found.consumer_count) == (queue, 2, 1)


def test_an_inequivalent_declaration_closes_only_its_channel(channel, queue):
    for options in ({}, {"durable": True, "auto_delete": True}):
        with refused(406, queue):
            channel.connection.channel().queue_declare(queue, **options)
    harmless = {"x-consumer-timeout": 1000, "x-queue-type": "classic", "own": 1}
    assert channel.queue_declare(queue, durable=True, arguments=harmless).method.queue == queue


def test_exclusiveness_must_agree_and_makes_durability_moot(channel, queue, name):
    for durable in (True, False):
        channel.queue_declare(f"{name}-own", durable=durable, exclusive=True)
    for target, exclusive in [(queue, True), (f"{name}-own", False)]:
        with refused(405, target):
            channel.connection.channel().queue_declare(target, durable=True, exclusive=exclusive)


def test_server_named_queues_differ_and_the_empty_name_means_the_last(channel, name):
    first, second = (channel.queue_declare("", exclusive=True).method.queue for _ in range(2))
    assert first != second and second.startswith("amq.gen-")
    channel.queue_bind("", "amq.topic", name)
    channel.basic_publish("amq.topic", name, b"bound")
    assert channel.basic_get(second)[2] == b"bound"
    assert channel.queue_declare(first, passive=True).method.message_count == 0


def test_an_exclusive_queue_takes_anyones_messages_and_ends_with_its_owner(
    broker, connect, channel, name
):
    owner = connect()
    owner.channel().queue_declare(name, exclusive=True)
    for attempt in (
        lambda other: other.queue_declare(name, exclusive=True),
        lambda other: other.queue_declare(name),
        lambda other: other.queue_declare(name, passive=True),
        lambda other: other.queue_bind(name, "amq.topic", "a"),
        lambda other: other.queue_purge(name),
        lambda other: other.queue_delete(name),
        lambda other: other.basic_get(name),
        lambda other: Consumer(other, name),
    ):
        with refused(405, name):
            attempt(channel.connection.channel())
    send(channel, name, b"reply")
    assert Consumer(owner.channel(), name).bodies(1) == [b"reply"]
    owner.close()
    wait_until_deleted(broker, name)


def test_an_exclusive_name_is_free_once_its_owner_has_closed(connect, name):
    for _ in range(10):
        with connect() as owner:
            assert owner.channel().queue_declare(name, exclusive=True).method.queue == name


def test_an_auto_delete_queue_goes_with_its_last_consumer(broker, connect, channel, name):
    channel.queue_declare(name, auto_delete=True)
    first, last = Consumer(channel, name), Consumer(connect().channel(), name)
    channel.basic_cancel(first.tag)
    send(channel, name, b"still there")
    assert last.bodies(1) == [b"still there"]
    last.channel.close()
    wait_until_deleted(broker, name)


def test_an_auto_delete_queue_can_be_declared_anew_right_after_its_cancel(channel, name):
    for body in numbered(0, 10):
        channel.queue_declare(name, auto_delete=True)
        consumer = Consumer(channel, name, auto_ack=True)
        send(channel, name, body)
        assert consumer.bodies(1) == [body]
        channel.basic_cancel(consumer.tag)


def test_binding_keys_match_whole_words(channel, name):
    keys = ["a", "a.b", "a.b.c", "a.c", "a.b.b.c", "a..c", "a/b", "a.+", "x.c"]
    matches = {
        "a.b": ["a.b"],
        "a.*": ["a.b", "a.c", "a.+"],
        "a.+": ["a.+"],
        "*": ["a", "a/b"],
        "a.#": ["a", "a.b", "a.b.c", "a.c", "a.b.b.c", "a..c", "a.+"],
        "a.#.c": ["a.b.c", "a.c", "a.b.b.c", "a..c"],
        "#.b.#": ["a.b", "a.b.c", "a.b.b.c"],
        "#.#.*.*.c": ["a.b.c", "a.b.b.c", "a..c"],
    }
    consumers = {}
    for pattern in matches:
        queue = channel.queue_declare("", exclusive=True).method.queue
        channel.queue_bind(queue, "amq.topic", f"{name}.{pattern}")
        channel.queue_bind(queue, "amq.topic", f"end.{name}")
        consumers[pattern] = Consumer(channel, queue, auto_ack=True)
    for key in [*(f"{name}.{key}" for key in keys), f"end.{name}"]:
        channel.basic_publish("amq.topic", key, b"")
    for pattern, expected in matches.items():
        got = [each.method.routing_key for each in consumers[pattern].take(len(expected) + 1)]
        assert got == [*(f"{name}.{key}" for key in expected), f"end.{name}"], pattern


def test_a_hash_binding_sees_every_key_but_not_the_default_exchange(channel, queue):
    tap = channel.queue_declare("", exclusive=True).method.queue
    channel.queue_bind(tap, "amq.topic", "#")
    send(channel, queue, b"private")
    keys = ["", "$SYS.a", f"$queue.{queue}", "é.水", "k" * 255]
    for key in keys:
        channel.basic_publish("amq.topic", key, b"")
    got = [(d.method.exchange, d.method.routing_key) for d in Consumer(channel, tap).take(5)]
    assert got == [("amq.topic", key) for key in keys]
    assert channel.queue_declare(queue, passive=True).method.message_count == 1


def test_overlapping_bindings_deliver_once_until_the_last_is_gone(channel, queue):
    for key in (f"{queue}.#", f"{queue}.*", f"{queue}.*"):
        channel.queue_bind(queue, "amq.topic", key)
    for body, key in [(b"two", "#"), (b"one", "*"), (b"none", "never.bound")]:
        channel.basic_publish("amq.topic", f"{queue}.a", body)
        channel.queue_unbind(queue, "amq.topic", f"{queue}.{key}")
    send(channel, queue, b"marker")
    assert Consumer(channel, queue).bodies(3) == [b"two", b"one", b"marker"]


@pytest.mark.parametrize("suffix", ["", ".a/b +#%2F é"])
def test_the_default_exchange_reaches_a_queue_of_any_name(channel, name, suffix):
    channel.queue_declare(name + suffix)
    send(channel, name + suffix, b"job")
    method, _, body = channel.basic_get(name + suffix)
    assert (method.exchange, method.routing_key, body) == ("", name + suffix, b"job")


def test_a_purge_leaves_unacknowledged_messages(channel, queue):
    send(channel, queue, *numbered(0, 5))
    held, _, _ = channel.basic_get(queue)
    assert channel.queue_purge(queue).method.message_count == 4
    channel.basic_nack(held.delivery_tag)
    send(channel, queue, b"marker")
    assert Consumer(channel, queue).bodies(2) == [b"0", b"marker"]


def test_deletion_checks_its_conditions_and_cancels_consumers(connect, channel, queue):
    send(channel, queue, *numbered(0, 3))
    worker, cancels = connect().channel(), []
    worker.add_on_cancel_callback(lambda frame: cancels.append(frame.method.consumer_tag))
    worker.basic_qos(prefetch_count=1)
    consumer = Consumer(worker, queue)
    (held,) = consumer.take(1)
    for condition, text in [("if_empty", "not empty"), ("if_unused", "in use")]:
        with refused(406, text):
            channel.connection.channel().queue_delete(queue, **{condition: True})
    assert channel.queue_delete(queue).method.message_count == 2
    until(worker.connection, lambda: cancels == [consumer.tag], "basic.cancel")
    worker.basic_ack(held.method.delivery_tag)
    assert worker.queue_delete(queue).method.message_count == 0
    assert worker.queue_declare(queue).method.message_count == 0


def test_an_exclusive_queue_is_gone_when_its_owners_close_is_answered(connect, name):
    observer = connect()
    for _ in range(10):
        owner, probe = connect(), observer.channel()
        owner.channel().queue_declare(name, exclusive=True)
        owner.close()
        with refused(404):
            probe.queue_declare(name, passive=True)


def test_a_publish_and_a_delete_if_empty_that_race_do_not_both_succeed(connect, channel, name):
    def is_kept(queue):
        try:
            channel.basic_publish("", queue, b"racing", mandatory=True)
        except UnroutableError:
            return False
        return True

    deleter = connect()
    with ThreadPoolExecutor(1) as pool:
        for index in range(30):
            deleting = deleter.channel()
            queue = deleting.queue_declare(f"{name}{index}", durable=True).method.queue
            kept = pool.submit(is_kept, queue)
            try:
                deleting.queue_delete(queue, if_empty=True)
            except ChannelClosedByBroker as error:
                assert error.reply_code == 406 and kept.result()
            else:
                assert not kept.result()
