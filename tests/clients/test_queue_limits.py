"""Length and byte limits, and what gives way at them."""

import pytest
from parties import Amqp, KafkaProducer, Mqtt, numbered, payloads
from queues import deaths, three_shards

pytestmark = three_shards

# Each lets three messages of one byte wait.
each_limit = pytest.mark.parametrize(
    "limit", [{"max_length": 3}, {"max_length_bytes": 3}], ids=["length", "bytes"]
)


@each_limit
def test_drop_head_keeps_the_newest_and_fails_no_publish(queues, publisher, limit):
    queue, dead = queues.declare_with_dead_letters(**limit)
    publisher.publish(queue, *numbered(0, 8))
    assert payloads(queues.drain(queue)) == numbered(5, 8)
    dropped = queues.take(dead, 5)
    assert payloads(dropped) == numbered(0, 5)
    assert deaths(dropped[0]) == [(queue, "maxlen", 1)]


@each_limit
@pytest.mark.parametrize("party", [Amqp, Mqtt])
@pytest.mark.parametrize("overflow", ["reject-publish", "reject-publish-dlx"])
def test_reject_publish_keeps_the_oldest_until_there_is_room(queues, party, overflow, limit):
    queue, dead = queues.declare_with_dead_letters(overflow=overflow, **limit)
    publisher = queues.connect(party)
    assert publisher.offer(queue, *numbered(0, 5)) == [True, True, True, False, False]
    assert queues.amqp.get(queue).payload == b"0"
    assert publisher.offer(queue, b"5", b"6") == [True, False]
    assert payloads(queues.drain(queue)) == [b"1", b"2", b"5"]
    refused = [b"3", b"4", b"6"] if overflow == "reject-publish-dlx" else []
    got = queues.take(dead, len(refused))
    assert [(it.payload, deaths(it)) for it in got] == [
        (it, [(queue, "maxlen", 1)]) for it in refused
    ]


def test_a_full_queue_fails_a_kafka_produce(queues):
    queue = queues.declare(max_length=1, overflow="reject-publish")
    kafka = queues.connect(KafkaProducer, retries=0)
    assert [kafka.offer(queue, it) for it in [b"taken", b"refused"]] == [[True], [False]]
    assert payloads(queues.drain(queue)) == [b"taken"]


def test_other_queues_keep_their_copy_of_a_refused_message(queues):
    full = queues.declare(max_length=0, overflow="reject-publish")
    others = [queues.declare(f"-{index}") for index in range(3)]
    for other in others:
        queues.amqp.channel.queue_bind(other, "amq.topic", full)
    assert queues.amqp.offer(full, b"copy") == [False]
    assert [payloads(queues.take(it, 1)) for it in others] == [[b"copy"]] * 3


def test_a_large_message_pushes_out_as_many_as_it_needs(queues):
    queue = queues.declare(max_length_bytes=10, max_length=100)
    queues.send(queue, b"aaa", b"bbb", b"ccc", b"dddddd", headers={"not": "counted" * 10})
    queues.wait(queue, ready=2, ready_bytes=9)
    queues.send(queue, b"larger than the limit")
    assert queues.drain(queue) == []


def test_reject_publish_refuses_a_message_that_would_pass_the_byte_limit(queues):
    queue = queues.declare(max_length_bytes=10, overflow="reject-publish")
    assert queues.amqp.offer(queue, b"a" * 6, b"b" * 6, b"c" * 4) == [True, False, True]


@pytest.mark.parametrize("overflow", ["drop-head", "reject-publish"])
def test_held_messages_do_not_count(queues, protocol, overflow):
    queue = queues.declare(max_length=2, overflow=overflow)
    consumer = queues.consume(queue, protocol, window=3)
    queues.send(queue, *numbered(0, 5))
    assert payloads(consumer.take(3)) == numbered(0, 3)
    assert payloads(queues.drain(queue)) == numbered(3, 5)


def test_a_burst_beyond_the_limit_loses_nothing_to_a_consumer_with_room(queues):
    queue = queues.declare(max_length=2)
    consumer = queues.consume(queue)
    queues.connect(Mqtt).publish(queue, *numbered(0, 50))
    queues.wait(queue, ready=0, unacked=50)
    assert payloads(consumer.take(50)) == numbered(0, 50)


def test_a_length_of_zero_passes_messages_only_to_a_consumer_with_room(queues):
    queue = queues.declare(max_length=0)
    queues.send(queue, b"nobody there")
    consumer = queues.consume(queue, window=1)
    queues.send(queue, b"taken", b"no room")
    assert payloads(consumer.take(1)) == [b"taken"]
    queues.wait(queue, ready=0, unacked=1)


@pytest.mark.parametrize(
    ("overflow", "kept"), [("drop-head", numbered(2, 4)), ("reject-publish", numbered(0, 4))]
)
def test_messages_that_come_back_to_a_full_queue_are_dropped_only_by_drop_head(
    queues, overflow, kept
):
    queue = queues.declare(max_length=2, overflow=overflow)
    consumer = queues.consume(queue, window=2)
    queues.send(queue, *numbered(0, 4))
    consumer.take(2)
    consumer.close()
    queues.wait(queue, consumers=0, unacked=0)
    assert payloads(queues.take(queue, len(kept))) == kept


def test_what_gives_way_is_counted(broker, queues):
    before = [broker.counter(it) for it in ["overflowed", "rejected_full"]]
    queues.send(queues.declare("-drops", max_length=1), *numbered(0, 4))
    queues.amqp.offer(queues.declare(max_length=1, overflow="reject-publish"), *numbered(0, 3))
    after = [broker.counter(it) for it in ["overflowed", "rejected_full"]]
    assert after == [before[0] + 3, before[1] + 2]
