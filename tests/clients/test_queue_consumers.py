"""Who gets a queue's next message: turns, windows, priorities and the single active consumer."""

import pytest
from parties import numbered, payloads
from queues import BRIEF_MS, channel_error

PAIRS = [("amqp", "amqp"), ("amqp", "mqtt"), ("mqtt", "amqp"), ("mqtt", "mqtt")]


@pytest.fixture(params=PAIRS, ids="-".join)
def pair(request):
    """The protocols of two consumers."""
    return request.param


def test_consumers_with_room_take_turns(queues, pair):
    queue = queues.declare()
    consumers = [queues.consume(queue, protocol) for protocol in [*pair, "amqp"]]
    sent = numbered(0, 30)
    queues.send(queue, *sent)
    assert sorted(payloads(it.take(10)) for it in consumers) == [sent[i::3] for i in range(3)]


def test_amqp_and_mqtt_consumers_share_a_queue_and_get_each_message_once(queues, publisher):
    queue, sent = queues.declare(), numbered(0, 200)
    consumers = [queues.consume(queue, it, window=5, ack=True) for it in ["amqp", "mqtt"]]
    publisher.publish(queue, *sent)
    for consumer in consumers:
        consumer.poll_until(lambda it=consumer: len(it.inbox) >= 50, "its share")
    amqp, mqtt = consumers
    amqp.poll_until(lambda: mqtt.poll() or len(amqp.inbox) + len(mqtt.inbox) >= 200, "the rest")
    shares = [[int(it.payload) for it in consumer.inbox] for consumer in consumers]
    assert all(share == sorted(share) for share in shares)
    assert sorted(shares[0] + shares[1]) == list(range(200))
    mqtt.close()
    queues.wait(queue, ready=0, unacked=0)


def test_a_consumer_whose_window_is_full_is_passed_over(queues, pair):
    queue = queues.declare()
    stuck, busy = queues.consume(queue, pair[0], window=2), queues.consume(queue, pair[1])
    queues.send(queue, *numbered(0, 20))
    held = stuck.take(2)
    assert sorted(map(int, payloads(held + busy.take(18)))) == list(range(20))
    queues.wait(queue, ready=0, unacked=20)


def test_each_ack_makes_room_for_one_more(queues, protocol):
    queue = queues.declare()
    queues.send(queue, *numbered(0, 10))
    consumer = queues.consume(queue, protocol, window=3)
    held = consumer.take(3)
    queues.wait(queue, ready=7, unacked=3)
    consumer.ack(held[0])
    assert payloads(consumer.take(1)) == [b"3"]
    queues.wait(queue, ready=6, unacked=3)


def test_what_one_consumer_leaves_goes_to_the_other_in_order(queues, pair):
    queue = queues.declare()
    first = queues.consume(queue, pair[0])
    queues.send(queue, *numbered(0, 5))
    first.ack(first.take(5)[0])
    queues.wait(queue, unacked=4)
    second = queues.consume(queue, pair[1])
    first.close()
    got = second.take(4)
    assert payloads(got) == numbered(1, 5)
    assert all(it.redelivered for it in got)


def test_a_lower_priority_gets_only_what_the_higher_has_no_room_for(queues, pair):
    queue = queues.declare()
    low = queues.consume(queue, pair[0], priority=-1)
    high = queues.consume(queue, pair[1], window=3, priority=7)
    queues.send(queue, *numbered(0, 5))
    held = high.take(3)
    assert (payloads(held), payloads(low.take(2))) == (numbered(0, 3), numbered(3, 5))
    high.ack(*held)
    queues.wait(queue, unacked=2)
    queues.send(queue, *numbered(5, 8))
    assert payloads(high.take(3)) == numbered(5, 8)


def test_equal_priorities_take_turns_and_the_default_is_zero(queues):
    queue = queues.declare()
    below = queues.consume(queue, priority=-1)
    equals = [queues.consume(queue), queues.consume(queue, priority=0)]
    sent = numbered(0, 10)
    queues.send(queue, *sent)
    assert sorted(payloads(it.take(5)) for it in equals) == [sent[0::2], sent[1::2]]
    for consumer in equals:
        consumer.cancel()
    queues.send(queue, b"last")
    assert payloads(below.take(1)) == [b"last"]


def test_the_single_active_consumer_gets_everything_even_when_it_is_full(queues, pair):
    queue = queues.declare(single_active_consumer=True)
    active = queues.consume(queue, pair[0], window=2)
    queues.consume(queue, pair[1])
    queues.send(queue, *numbered(0, 6))
    queues.wait(queue, consumers=2, ready=4, unacked=2)
    for start in range(0, 6, 2):
        held = active.take(2)
        assert payloads(held) == numbered(start, start + 2)
        active.ack(*held)


@pytest.mark.parametrize("protocols", [["amqp"] * 5, ["mqtt", "amqp"] * 3], ids=["amqp", "mixed"])
def test_standbys_take_over_in_the_order_that_they_came(queues, protocols):
    queue = queues.declare(single_active_consumer=True)
    consumers = [queues.consume(queue, protocol, window=2) for protocol in protocols]
    consumers.pop(2).close()
    queues.wait(queue, consumers=len(consumers))
    queues.send(queue, *numbered(0, 10))
    for turn, consumer in enumerate(consumers):
        first, _ = consumer.take(2)
        assert (first.payload, first.redelivered) == (b"%d" % turn, turn > 0)
        consumer.ack(first)
        consumer.take(1)
        consumer.drop()


def test_a_standby_takes_over_on_a_cancel_and_the_held_messages_stay_held(queues):
    queue = queues.declare(single_active_consumer=True)
    active, standby = queues.consume(queue, window=1), queues.consume(queue)
    queues.send(queue, *numbered(0, 3))
    held = active.take(1)
    active.cancel()
    assert payloads(standby.take(2)) == numbered(1, 3)
    active.requeue(*held)
    assert payloads(standby.take(1)) == [b"0"]


def test_a_priority_does_not_unseat_the_active_consumer(queues):
    queue = queues.declare(single_active_consumer=True)
    active = queues.consume(queue)
    queues.consume(queue, priority=9)
    queues.send(queue, *numbered(0, 4))
    assert payloads(active.take(4)) == numbered(0, 4)


@pytest.mark.parametrize("ending", ["close", "error", "timeout"])
def test_a_standby_gets_what_an_ended_channel_held_first(queues, ending):
    queue = queues.declare(single_active_consumer=True)
    options = {"consumer_timeout": BRIEF_MS} if ending == "timeout" else {}
    active, standby = queues.consume(queue, window=2, **options), queues.consume(queue)
    queues.send(queue, *numbered(0, 6))
    match ending:
        case "close":
            active.close_channel()
        case "error":
            with channel_error(406, "unknown delivery tag"):
                active.channel.basic_ack(99)
                active.channel.basic_qos()
    assert payloads(standby.take(6)) == numbered(0, 6)
