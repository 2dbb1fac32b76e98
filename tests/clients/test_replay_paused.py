"""What may happen to a queue while its replay runs. Low disk space keeps the replay from ending."""

import pytest
from parties import numbered
from queues import api_error, channel_error
from replays import LOG, keep_log, paused, start_replay, take_everything, wait_for_end

HISTORY = numbered(0, 5)


@pytest.fixture
def broker(own_broker):
    keep_log(own_broker)
    return own_broker


@pytest.fixture
def queue(queues, name):
    """A queue that has missed `HISTORY`, and has one message waiting."""
    queues.send(name, *HISTORY)
    queues.send(queues.declare(), b"waiting")
    return name


def test_the_backlog_is_withheld_and_a_second_replay_is_refused(broker, queues, queue):
    with paused(broker):
        assert start_replay(queues, queue).items() >= {"state": "running", "total": 6}.items()
        assert queues.drain(queue) == []
        with api_error(409, "replay running"):
            start_replay(queues, queue)
        with channel_error(406, "replay running"):
            queues.consume(queue, replay_from="beginning")
    assert take_everything(queues, queue) == [*HISTORY, b"waiting"]


def test_a_cancel_frees_the_backlog_for_a_consumer_that_waits(broker, queues, queue, protocol):
    with paused(broker):
        consumer = queues.consume(queue, protocol, replay_from="beginning")
        assert queues.api("DELETE", queue, "replay")["state"] == "cancelled"
        assert consumer.take(1)[0].payload == b"waiting"
        with api_error(409, "no replay"):
            queues.api("DELETE", queue, "replay")
    queues.restart(3)
    assert take_everything(queues, queue) == [b"waiting"]


def test_a_replay_that_was_answered_survives_a_kill(broker, queues, queue):
    with paused(broker):
        start_replay(queues, queue)
        queues.restart(3)
    assert take_everything(queues, queue) == [*HISTORY, b"waiting"]


def test_a_replay_whose_source_is_deleted_fails_and_frees_the_queue(broker, queues, queue):
    queues.send(f"{queue}-other", *[b"more than is read at once" * 10_000] * 20)
    with paused(broker):
        start_replay(queues, queue)
        broker.api("DELETE", LOG)
    failed = wait_for_end(queues, queue)
    assert failed["state"] == "failed" and "deleted" in failed["error"]
    assert take_everything(queues, queue)[-1:] == [b"waiting"]


def test_a_queue_that_is_deleted_takes_its_replay_along(broker, queues, queue):
    with paused(broker):
        start_replay(queues, queue)
        broker.delete("queue", queue)
        queues.declare()
    assert queues.state(queue, "replay") == {"replay": None}
    queues.restart(3)
    assert take_everything(queues, queue) == []


def test_a_purge_does_not_stop_a_replay(broker, queues, queue):
    with paused(broker):
        start_replay(queues, queue)
        assert queues.api("POST", queue, "purge") == {"discarded": 1}
    assert take_everything(queues, queue) == [*HISTORY, b"waiting"]


def test_a_new_filter_on_an_endpoint_ends_the_old_filters_replay(broker, queues, queue):
    endpoint = queues.declare("-endpoint", topic_endpoint=True)
    queues.send("new", b"history")
    with paused(broker):
        queues.consume(endpoint, topic_filter=queue, replay_from="beginning").close()
        consumer = queues.consume(endpoint, topic_filter="new", replay_from="beginning")
    assert take_everything(queues, endpoint, consumer) == [b"history"]
