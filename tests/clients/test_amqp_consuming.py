"""AMQP: prefetch, settlement and redelivery."""

import amqp_client
import pytest
from amqp_client import Consumer, numbered, refused, send, until, wait_for_queue

connect, channel, queue = amqp_client.connect, amqp_client.channel, amqp_client.queue


def flags(deliveries):
    return [(delivery.body, delivery.method.redelivered) for delivery in deliveries]


def test_prefetch_bounds_each_consumer_and_acks_make_room(broker, channel, queue):
    channel.basic_qos(prefetch_count=3)
    first, second = Consumer(channel, queue), Consumer(channel, queue)
    send(channel, queue, *numbered(0, 20))
    held = first.take(3) + second.take(3)
    assert sorted(each.method.delivery_tag for each in held) == [1, 2, 3, 4, 5, 6]
    wait_for_queue(broker, queue, ready=14, unacked=6)
    channel.basic_ack(held[0].method.delivery_tag)
    assert first.bodies(1) == [b"6"]
    channel.basic_ack(0, multiple=True)
    assert sorted(map(int, first.bodies(3) + second.bodies(3))) == list(range(7, 13))
    wait_for_queue(broker, queue, ready=7, unacked=6)


def test_a_global_prefetch_is_shared_and_may_change_while_consuming(broker, channel, name):
    broker.create("subscription", name, name)
    markers, got = Consumer(channel, f"$subscription/{name}", auto_ack=True), []

    def expect(count):
        until(channel.connection, lambda: len(got) >= count, f"{count} messages")
        channel.basic_publish("amq.topic", name, b"marker")
        markers.take(1)
        assert len(got) == count

    channel.basic_qos(prefetch_count=3, global_qos=True)
    for queue in (f"{name}a", f"{name}b"):
        channel.queue_declare(queue)
        send(channel, queue, *numbered(0, 10))
        channel.basic_consume(queue, lambda _, method, *_content: got.append(method.delivery_tag))
    expect(3)
    channel.basic_qos(prefetch_count=5, global_qos=True)
    expect(5)
    channel.basic_qos(prefetch_count=1, global_qos=True)
    channel.basic_ack(got[3], multiple=True)
    expect(5)
    channel.basic_ack(got[4])
    expect(6)
    channel.basic_qos(prefetch_count=0, global_qos=True)
    expect(20)


def test_a_per_consumer_prefetch_applies_to_consumers_that_start_after_it(broker, channel, queue):
    send(channel, queue, *numbered(0, 10))
    channel.basic_qos(prefetch_count=1)
    first = Consumer(channel, queue)
    channel.basic_qos(prefetch_count=4)
    assert first.bodies(1) + Consumer(channel, queue).bodies(4) == numbered(0, 5)
    wait_for_queue(broker, queue, ready=5, unacked=5)


def test_celerys_client_can_widen_a_running_consumers_prefetch(broker, connect, channel, queue):
    send(channel, queue, *numbered(0, 10))
    worker = connect(client_properties={"product": "py-amqp"}).channel()
    worker.basic_qos(prefetch_count=1)
    consumer = Consumer(worker, queue)
    worker.basic_qos(prefetch_count=4)
    assert consumer.bodies(4) == numbered(0, 4)
    wait_for_queue(broker, queue, ready=6, unacked=4)


def test_consumers_without_a_limit_take_turns(connect, channel, queue):
    consumers = [Consumer(connect().channel(), queue, auto_ack=True) for _ in range(2)]
    send(channel, queue, *numbered(0, 10))
    shares = sorted(consumer.bodies(5) for consumer in consumers)
    assert shares == [numbered(0, 10)[0::2], numbered(0, 10)[1::2]]


def test_nack_and_reject_requeue_or_discard(broker, channel, queue):
    send(channel, queue, *numbered(0, 6))
    consumer = Consumer(channel, queue)
    assert flags(consumer.take(6)) == [(body, False) for body in numbered(0, 6)]
    channel.basic_ack(2)
    channel.basic_nack(3, multiple=True)
    assert flags(consumer.take(2)) == [(b"0", True), (b"2", True)]
    channel.basic_reject(4, requeue=False)
    channel.basic_reject(5)
    assert flags(consumer.take(1)) == [(b"4", True)]
    channel.basic_nack(9, multiple=True, requeue=False)
    wait_for_queue(broker, queue, ready=0, unacked=0)


@pytest.mark.parametrize("ending", ["channel", "connection", "error", "recover"])
def test_unacknowledged_messages_return_to_their_places(broker, connect, channel, queue, ending):
    send(channel, queue, *numbered(0, 6))
    worker = connect().channel()
    worker.basic_qos(prefetch_count=4)
    consumer = Consumer(worker, queue)
    consumer.take(4)
    worker.basic_cancel(consumer.tag)
    worker.basic_ack(2)
    wait_for_queue(broker, queue, ready=2, unacked=3, consumers=0)
    match ending:
        case "channel":
            worker.close()
        case "connection":
            worker.connection.close()
        case "recover":
            worker.basic_recover(requeue=True)
        case "error":
            with refused(406, "delivery tag"):
                worker.basic_ack(2)
                worker.basic_qos()
    wait_for_queue(broker, queue, ready=5, unacked=0)
    expected = [(b"0", True), (b"2", True), (b"3", True), (b"4", False), (b"5", False)]
    assert flags(Consumer(channel, queue).take(5)) == expected


def test_get_takes_one_message_and_counts_the_rest(broker, channel, queue):
    assert channel.basic_get(queue) == (None, None, None)
    send(channel, queue, b"a", b"b")
    method, _, body = channel.basic_get(queue)
    assert (body, method.message_count, method.redelivered) == (b"a", 1, False)
    channel.basic_reject(method.delivery_tag)
    method, _, body = channel.basic_get(queue, auto_ack=True)
    assert (body, method.message_count, method.redelivered) == (b"a", 1, True)
    channel.close()
    wait_for_queue(broker, queue, ready=1, unacked=0)


def test_only_a_redelivery_gains_a_header(channel, queue):
    send(channel, queue, b"", headers={"own": 1})
    for added in ({}, {"x-delivery-count": 1}, {"x-delivery-count": 2}):
        method, properties, _ = channel.basic_get(queue)
        assert properties.headers == {"own": 1, **added}
        channel.basic_reject(method.delivery_tag)


def test_an_expired_message_is_not_delivered(channel, queue):
    send(channel, queue, b"brief", expiration="1")
    send(channel, queue, b"lasting", expiration="600000")
    channel.connection.sleep(0.01)
    assert Consumer(channel, queue).bodies(1) == [b"lasting"]


def test_an_exclusive_consumer_is_alone(connect, channel, queue):
    other = connect()
    for held, wanted in [(True, False), (False, True)]:
        consumer = Consumer(channel, queue, exclusive=held)
        with refused(403, "in use"):
            Consumer(other.channel(), queue, exclusive=wanted)
        channel.basic_cancel(consumer.tag)


def test_a_subscription_fans_out_and_ignores_acks(broker, connect, channel, name):
    broker.create("subscription", name, f"{name}/#")
    channel.basic_publish("amq.topic", name, b"missed")
    acking, cancels = connect().channel(), []
    acking.add_on_cancel_callback(cancels.append)
    acking.basic_qos(prefetch_count=1)
    source = f"$subscription/{name}"
    consumers = [Consumer(acking, source), Consumer(channel, source, auto_ack=True)]
    assert channel.queue_declare(source, passive=True).method.consumer_count == 2
    for body in numbered(0, 3):
        channel.basic_publish("amq.topic", f"{name}.a", body)
    assert [consumer.bodies(3) for consumer in consumers] == [numbered(0, 3)] * 2
    acking.basic_ack(1)
    acking.basic_nack(3, multiple=True)
    channel.basic_publish("amq.topic", name, b"marker")
    assert consumers[0].bodies(1) == [b"marker"]
    broker.delete("subscription", name)
    until(acking.connection, lambda: cancels, "basic.cancel")


def test_a_multiple_ack_frees_a_whole_global_window_beside_a_full_channel(channel, name):
    queues = [channel.queue_declare(f"{name}{index}").method.queue for index in range(4)]
    for queue in queues:
        send(channel, queue, *numbered(0, 10))

    def fill_window(queues):
        worker, tags = channel.connection.channel(), []
        worker.basic_qos(prefetch_count=10, global_qos=True)
        for queue in queues:
            worker.basic_consume(queue, lambda _, method, *__: tags.append(method.delivery_tag))
        until(channel.connection, lambda: len(tags) == 10, "a full window")
        return worker, tags

    _, stalled = fill_window(queues[:2])
    worker, tags = fill_window(queues[2:])
    worker.basic_ack(tags[-1], multiple=True)
    until(channel.connection, lambda: len(tags) == 20, "a second window")
    assert len(stalled) == 10
