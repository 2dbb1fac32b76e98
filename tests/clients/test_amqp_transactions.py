"""AMQP: publishes and settlements that take effect together."""

import amqp_client
import pika
import pytest
from amqp_client import Consumer, bound, drain, numbered, refused, send, until

connect, channel, queue = amqp_client.connect, amqp_client.channel, amqp_client.queue


@pytest.fixture
def tx(connect):
    """A transactional channel on a connection of its own."""
    channel = connect().channel()
    channel.tx_select()
    return channel


def test_publishes_appear_at_the_commit_and_never_after_a_rollback(tx, channel, queue):
    copies = bound(channel, "amq.direct", queue)
    send(tx, queue, b"rolled back")
    tx.tx_rollback()
    send(tx, queue, *numbered(0, 3))
    tx.basic_publish("amq.direct", "", b"copy", pika.BasicProperties(headers={"BCC": [queue]}))
    assert drain(tx, queue) == []
    tx.tx_commit()
    assert (drain(channel, queue), drain(channel, copies)) == (numbered(0, 3), [b"copy"])
    tx.tx_commit()
    assert drain(channel, queue) == []


def test_settlements_wait_for_the_commit(tx, channel, queue):
    send(channel, queue, *numbered(0, 5))
    tx.basic_qos(prefetch_count=3)
    consumer = Consumer(tx, queue)
    consumer.take(3)
    tx.basic_ack(1)
    tx.basic_reject(2, requeue=False)
    tx.basic_nack(3)
    assert tx.queue_declare(queue, passive=True).method.message_count == 2
    tx.tx_commit()
    assert sorted(consumer.bodies(3)) == numbered(2, 5)


def test_a_rollback_leaves_messages_unacknowledged_under_their_tags(tx, channel, queue):
    send(channel, queue, *numbered(0, 3))
    assert [tx.basic_get(queue)[2] for _ in range(3)] == numbered(0, 3)
    tx.basic_ack(3, multiple=True)
    tx.tx_rollback()
    assert drain(channel, queue) == []
    tx.basic_ack(2)
    tx.tx_commit()
    tx.basic_recover(requeue=True)
    assert Consumer(channel, queue).bodies(2) == [b"0", b"2"]


@pytest.mark.parametrize("ending", ["channel", "connection", "error"])
def test_what_is_not_committed_is_undone(tx, channel, queue, ending):
    send(channel, queue, b"held")
    tx.basic_ack(tx.basic_get(queue)[0].delivery_tag)
    send(tx, queue, b"uncommitted")
    match ending:
        case "channel":
            tx.close()
        case "connection":
            tx.connection.close()
        case "error":
            with refused(404, f"{queue}x"):
                tx.basic_publish(f"{queue}x", "", b"")
                tx.basic_qos()
    consumer = Consumer(channel, queue)
    assert consumer.bodies(1) == [b"held"]
    send(channel, queue, b"marker")
    assert consumer.bodies(1) == [b"marker"]


def test_a_message_is_routed_or_returned_at_the_commit(tx, channel, queue):
    returned = []
    tx.add_on_return_callback(lambda *message: returned.append(message[-1]))
    for key in (queue, f"{queue}x"):
        tx.basic_publish("amq.direct", key, key.encode(), mandatory=True)
    tx.queue_bind(queue, "amq.direct", queue)
    tx.tx_commit()
    until(tx.connection, lambda: returned, "basic.return")
    assert (returned, drain(channel, queue)) == ([f"{queue}x".encode()], [queue.encode()])


def test_a_full_queue_fails_the_commit_and_the_others_keep_their_copies(tx, channel, queue):
    full = {"x-max-length": 0, "x-overflow": "reject-publish"}
    channel.queue_declare(f"{queue}-full", durable=True, arguments=full)
    send(tx, queue, b"kept")
    send(tx, f"{queue}-full", b"refused")
    with refused(406, "partial tx completion"):
        tx.tx_commit()
    assert Consumer(channel, queue).bodies(1) == [b"kept"]


def test_a_channel_has_transactions_or_confirms(tx, channel):
    plain = channel.connection.channel
    tx.tx_select()
    for text, attempt in [
        ("from tx to confirm", tx.confirm_delivery),
        ("from confirm to tx", channel.tx_select),
        ("not transactional", plain().tx_commit),
        ("not transactional", plain().tx_rollback),
    ]:
        with refused(406, text):
            attempt()


@pytest.mark.parametrize("broker", [1], indirect=True, ids=["1-shards"])
def test_the_returns_that_a_transaction_keeps_count_towards_its_size(tx, name):
    def publish_36_mib(mandatory):
        for _ in range(3):
            tx.basic_publish("", name, bytes(12 << 20), mandatory=mandatory)
        tx.tx_rollback()

    publish_36_mib(mandatory=False)
    with refused(406, "open transactions may hold"):
        publish_36_mib(mandatory=True)
