"""When a queue goes by itself: exclusive, auto-delete, expiry and the grace period."""

import pytest
from broker import wait_for
from parties import Mqtt, payloads, x_arguments
from pika.exceptions import UnroutableError
from queues import BRIEF_MS, LONG_MS, channel_error, not_before, three_shards

pytestmark = three_shards

# Long enough that a busy machine gets from one step of a test to the next within it.
EXPIRES_MS = 1000


def wait_until_gone(queues, queue):
    wait_for(lambda: not queues.exists(queue), f"{queue} to go")


def takes_a_message(queues, queue):
    try:
        queues.amqp.channel.basic_publish("", queue, b"anybody there?", mandatory=True)
    except UnroutableError:
        return False
    return True


def test_an_exclusive_queue_takes_anybodys_messages_and_serves_only_its_connection(
    queues, publisher
):
    owner = queues.connect()
    queue = queues.declare(by=owner, exclusive=True)
    publisher.publish(queue, b"private")
    for use in ["basic_get", "queue_purge", "queue_delete"]:
        with channel_error(405):
            getattr(queues.connect().channel, use)(queue)
    with channel_error(405):
        queues.consume(queue)
    assert payloads(owner.consume(queue).take(1)) == [b"private"]


def test_an_mqtt_client_cannot_consume_from_an_exclusive_queue(queues):
    queue = queues.declare(exclusive=True)
    assert queues.connect(Mqtt).try_subscribe(f"$queue/{queue}") == "Not authorized"


def test_an_exclusive_queue_outlives_its_channel_but_not_its_connection(queues):
    owner = queues.connect()
    queue = queues.declare(by=owner, exclusive=True)
    owner.channel.close()
    assert takes_a_message(queues, queue)
    owner.close()
    wait_until_gone(queues, queue)
    assert queues.drain(queues.declare()) == []


@pytest.mark.parametrize("durable", [False, True], ids=["temporary", "durable"])
def test_an_auto_delete_queue_goes_with_its_last_consumer(queues, protocol, name, durable):
    queues.amqp.channel.queue_declare(name, durable=durable, auto_delete=True)
    first, last = queues.consume(name), queues.consume(name, protocol)
    first.cancel()
    queues.wait(name, consumers=1)
    assert takes_a_message(queues, name)
    last.take(1)
    last.close()
    wait_until_gone(queues, name)


def test_an_auto_delete_queue_that_never_had_a_consumer_stays(queues):
    declarer = queues.connect()
    queue = queues.declare(by=declarer, auto_delete=True)
    queues.send(queue, b"a", b"b")
    assert declarer.get(queue).payload == b"a"
    declarer.close()
    queues.outlast(BRIEF_MS)
    assert payloads(queues.drain(queue)) == [b"b"]


@pytest.mark.parametrize("durable", [False, True], ids=["temporary", "durable"])
def test_an_unused_queue_expires_however_much_is_published_to_it(queues, name, durable):
    with not_before(BRIEF_MS):
        arguments = x_arguments(expires=BRIEF_MS)
        queues.amqp.channel.queue_declare(name, durable=durable, arguments=arguments)
        wait_for(lambda: not takes_a_message(queues, name), "the queue to expire")


def test_a_consumer_holds_off_expiry_which_counts_from_when_it_leaves(queues, protocol):
    queue = queues.declare(expires=EXPIRES_MS)
    consumer = queues.consume(queue, protocol)
    queues.outlast(EXPIRES_MS + BRIEF_MS)
    with not_before(EXPIRES_MS):
        consumer.close()
        wait_for(lambda: not takes_a_message(queues, queue), "the queue to expire")


@pytest.mark.parametrize("use", ["get", "declare", "passive declare"])
def test_a_get_or_a_declaration_starts_the_expiry_again(queues, use):
    queue = queues.declare(expires=EXPIRES_MS)
    queues.outlast(BRIEF_MS)
    with not_before(EXPIRES_MS):
        match use:
            case "get":
                queues.amqp.get(queue)
            case "declare":
                queues.declare(expires=EXPIRES_MS)
            case "passive declare":
                queues.amqp.channel.queue_declare(queue, passive=True)
        wait_for(lambda: not takes_a_message(queues, queue), "the queue to expire")


def test_an_expired_queues_messages_are_not_dead_lettered_and_watching_is_no_use(queues):
    queue, dead = queues.declare_with_dead_letters(expires=EXPIRES_MS)
    queues.send(queue, b"lost")
    wait_until_gone(queues, queue)
    assert queues.drain(dead) == []


def test_a_consumer_that_returns_within_the_grace_period_finds_its_messages(queues, protocol):
    queue = queues.declare(auto_delete=True, grace_period=LONG_MS)
    consumer = queues.consume(queue, protocol)
    queues.send(queue, b"held")
    consumer.take(1)
    consumer.close()
    queues.wait(queue, consumers=0)
    queues.send(queue, b"meanwhile")
    assert payloads(queues.consume(queue, protocol).take(2)) == [b"held", b"meanwhile"]


@pytest.mark.parametrize("declares", [True, False], ids=["declare", "consume"])
def test_another_connection_adopts_an_exclusive_queue_in_its_grace_period(queues, declares):
    terms = {"exclusive": True, "grace_period": LONG_MS}
    owner, heir = queues.connect(), queues.connect()
    queue = queues.declare(by=owner, **terms)
    with channel_error(405):
        queues.declare(by=queues.connect(), **terms)
    owner.close()
    queues.send(queue, b"meanwhile")
    if declares:
        queues.declare(by=heir, **terms)
    assert payloads(heir.consume(queue).take(1)) == [b"meanwhile"]
    with channel_error(405):
        queues.consume(queue)


@pytest.mark.parametrize("kind", ["exclusive", "auto_delete"])
def test_a_return_ends_the_grace_period_and_the_next_one_runs_in_full(queues, kind):
    first, second = queues.connect(), queues.connect()
    queue = queues.declare(by=first, grace_period=EXPIRES_MS, **{kind: True})
    first.consume(queue).close()
    second.consume(queue)
    queues.outlast(EXPIRES_MS + BRIEF_MS)
    queues.wait(queue, consumers=1)
    with not_before(EXPIRES_MS):
        second.close()
        wait_until_gone(queues, queue)
