"""A replay joins live traffic and the queue's backlog with no gap and no duplicate."""

import pytest
from load import check, load, wait_for_more
from parties import Mqtt, numbered, payloads
from queues import LONG_MS
from replays import LOG, keep_log, replay, start_replay, take_everything, wait_for_end


@pytest.fixture(autouse=True)
def log(broker):
    keep_log(broker)
    yield
    broker.api("DELETE", LOG)


@pytest.fixture(params=["log", "stream"])
def source(request, broker, name):
    """The options of a replay from each kind of source, both of which get all of the load."""
    if request.param == "log":
        yield {}
    else:
        yield {"stream": broker.create("stream", name, "load/#")["name"]}
        broker.delete("stream", name)


def test_new_queues_get_everything_once_while_publishers_run(broker, queues, source):
    late = []
    with load(broker, "only") as ledgers:
        for index in range(3):
            late.append(broker.create("queue", f"{queues.name}-{index}", "load/#")["name"])
            # The first has next to no backlog, and the others one that overlaps the replay.
            wait_for_more(ledgers, 100 * index)
            start_replay(queues, late[-1], **source)
        assert [wait_for_end(queues, it)["state"] for it in late] == ["done"] * 3
        wait_for_more(ledgers, 100)
    for queue in late:
        check(ledgers, take_everything(queues, queue))
        broker.delete("queue", queue)


def test_a_consumer_that_asks_on_attaching_gets_everything_once(broker, queues, protocol):
    endpoint = queues.declare(topic_endpoint=True)
    source, options = f"{endpoint}/load/#", {}
    if protocol == "amqp":
        source, options = endpoint, {"topic_filter": "load.#"}
    with load(broker, "only") as ledgers:
        consumer = queues.consume(source, protocol, ack=True, replay_from="beginning", **options)
        early = payloads(consumer.take(50))
        wait_for_end(queues, endpoint)
        wait_for_more(ledgers, 100)
    check(ledgers, early + take_everything(queues, endpoint, consumer))
    broker.delete("queue", endpoint)


def test_a_backlog_that_is_in_the_log_too_comes_once_and_in_its_place(queues):
    queue = queues.declare()
    queues.send(queue, *numbered(0, 10))
    assert payloads([queues.amqp.get(queue) for _ in range(4)]) == numbered(0, 4)
    replay(queues, queue)
    assert take_everything(queues, queue) == numbered(0, 10)


def test_equal_messages_are_not_taken_for_duplicates(queues, name):
    mqtt = queues.connect(Mqtt)
    mqtt.publish(name, *[b"same"] * 30)
    queue = queues.declare()
    mqtt.publish(name, *[b"same"] * 20)
    start_replay(queues, queue)
    mqtt.publish(name, *[b"same"] * 10)
    assert take_everything(queues, queue) == [b"same"] * 60


def test_a_backlog_that_the_replay_does_not_cover_is_kept_on_either_side_of_it(queues):
    queue = queues.declare()
    queues.send(queue, b"older")
    queues.send(queue, b"start", message_id=queue)
    queues.amqp.connection.channel().basic_publish("", queue, b"transient")
    queues.send(queue, b"newer")
    replay(queues, queue, queue)
    assert take_everything(queues, queue) == [b"older", b"start", b"newer", b"transient"]


@pytest.mark.parametrize("start", ["beginning", "2h"])
def test_a_backlog_that_is_older_than_the_log_keeps_its_order(broker, queues, start):
    broker.api("DELETE", LOG)
    queue = queues.declare()
    queues.send(queue, *numbered(0, 3))
    keep_log(broker)
    queues.send(queue, *numbered(3, 6))
    replay(queues, queue, start)
    assert take_everything(queues, queue) == numbered(0, 6)


def test_replayed_messages_come_ahead_of_any_priority(queues, name):
    queues.send(name, b"history")
    queue = queues.declare(max_priority=9)
    start_replay(queues, queue)
    queues.send(queue, b"urgent", priority=9)
    assert take_everything(queues, queue) == [b"history", b"urgent"]


def test_a_delayed_message_is_neither_doubled_nor_hurried(queues):
    queue = queues.declare()
    queues.send(queue, b"distant", headers={"x-delay": LONG_MS})
    replay(queues, queue)
    assert queues.state(queue, "ready", "delayed") == {"ready": 0, "delayed": 1}


def test_a_message_that_a_consumer_holds_can_still_be_acked(queues):
    queue = queues.declare()
    queues.send(queue, b"held", b"waiting")
    held = queues.amqp.get(queue, ack=False)
    replay(queues, queue)
    queues.amqp.ack(held)
    queues.wait(queue, unacked=0)
    assert take_everything(queues, queue) == [b"held", b"waiting"]


def test_a_second_replay_over_the_first_ones_messages_doubles_none(queues, name):
    queues.send(name, *numbered(0, 10))
    queue = queues.declare()
    replay(queues, queue)
    assert payloads([queues.amqp.get(queue) for _ in range(3)]) == numbered(0, 3)
    replay(queues, queue)
    assert take_everything(queues, queue) == numbered(0, 10)
