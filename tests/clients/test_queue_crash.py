"""A message that moves between queues when the broker is killed ends up in exactly one."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pika
import pytest
from broker import HOST, PATIENCE_S, wait_for
from load import check, load
from parties import KafkaProducer, numbered, payloads
from queues import dead_letters_to

SHARDS = [1, 8, 3]


@pytest.fixture
def broker(own_broker):
    return own_broker


def ready(queues, queue):
    return queues.state(queue, "ready")["ready"]


def take_all(queues, queue):
    return payloads(queues.take(queue, ready(queues, queue)))


def take_dead_letters(queues, queue, dead):
    """Makes all that is in `queue` die, and takes what comes ahead of a last dead letter."""
    queues.update(queue, max_length=0)
    queues.send(queue, b"end")
    return payloads(queues.connect().siphon(dead).take_through(b"end"))


@pytest.mark.parametrize("cause", [{"max_length": 50}, {"message_ttl": 5}], ids=["length", "ttl"])
def test_kills_amid_dead_lettering_leave_each_confirmed_message_once(broker, queues, cause):
    dead = queues.declare("-dead")
    middle = queues.declare("-middle", **cause, **dead_letters_to(dead))
    queue = queues.declare(**cause, **dead_letters_to(middle))
    queues.update(queue, bind=["load/#"])
    ledgers = []
    for index, shards in enumerate(SHARDS):
        with load(broker, index) as publishers:
            broker.kill()
        ledgers += publishers
        queues.restart(shards)
    queues.update(middle, max_length=0)
    check(ledgers, take_dead_letters(queues, queue, dead))


def test_kills_amid_a_redrive_leave_each_message_once(broker, queues):
    queue, dead = queues.declare_with_dead_letters(max_length=0)
    sent = numbered(0, 12_000)
    with KafkaProducer(broker) as kafka:
        kafka.publish(queue, *sent)
    queues.wait(dead, ready=len(sent))
    queues.update(queue, max_length=None)
    with ThreadPoolExecutor() as pool:
        for shards in SHARDS:
            before = ready(queues, queue)
            redrive = pool.submit(queues.api, "POST", dead, "redrive")
            wait_for(lambda it=redrive, n=before: it.done() or ready(queues, queue) > n, "a move")
            broker.kill()
            with suppress(OSError):
                redrive.result(PATIENCE_S)
            queues.restart(shards)
    queues.api("POST", dead, "redrive")
    assert payloads(queues.take(queue, len(sent))) == sent
    queues.wait(dead, ready=0, unacked=0)


def test_an_answered_redrive_is_on_disk(queues):
    queue, dead = queues.declare_with_dead_letters()
    queues.send(queue, *numbered(0, 20))
    queues.reject(queue, 20)
    queues.wait(dead, ready=20)
    assert queues.api("POST", dead, "redrive", count=15)["moved"] == 15
    queues.restart(3)
    assert payloads(queues.drain(queue)) == numbered(0, 15)
    assert payloads(queues.drain(dead)) == numbered(15, 20)


def commit_until_killed(broker, targets, label, committed):
    """Each transaction sends its own name to every target."""
    with suppress(pika.exceptions.AMQPConnectionError):
        channel = pika.BlockingConnection(pika.ConnectionParameters(HOST, broker.port)).channel()
        channel.tx_select()
        for number in itertools.count():
            payload = f"{label} {number}".encode()
            for target in targets:
                channel.basic_publish("", target, payload, pika.BasicProperties(delivery_mode=2))
            channel.tx_commit()
            committed.append(payload)


def test_kills_amid_transactions_leave_each_in_all_of_its_queues_or_in_none(broker, queues):
    queues.restart(8)
    targets, committed = [queues.declare(f"-{index}") for index in range(8)], []
    for index, shards in enumerate([3, 8, 1, 2, 8]):
        goal = len(committed) + 40
        with ThreadPoolExecutor() as pool:
            runs = [
                pool.submit(commit_until_killed, broker, targets, f"{index}-{client}", committed)
                for client in range(4)
            ]
            try:
                wait_for(lambda goal=goal: len(committed) >= goal, "commits")
            finally:
                broker.kill()
        assert [run.result() for run in runs] == [None] * 4
        queues.restart(shards)
    wait_for(lambda: len({ready(queues, it) for it in targets}) == 1, "the queues to agree")
    first, *others = (sorted(take_all(queues, it)) for it in targets)
    assert others == [first] * 7
    assert len(set(first)) == len(first) and set(committed) <= set(first)


def test_a_committed_move_is_not_undone_and_an_open_one_leaves_no_trace(queues):
    source, target = queues.declare("-source"), queues.declare("-target")
    queues.send(source, b"committed", b"open")
    channel = queues.connect().connection.channel()
    channel.tx_select()
    for commits in [True, False]:
        method, properties, body = channel.basic_get(source)
        channel.basic_publish("", target, body, properties)
        channel.basic_ack(method.delivery_tag)
        if commits:
            channel.tx_commit()
    channel.basic_qos()
    queues.restart(3)
    assert payloads(queues.drain(target)) == [b"committed"]
    assert payloads(queues.drain(source)) == [b"open"]
