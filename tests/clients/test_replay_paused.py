"""What may happen to a queue while its replay runs. On a low disk it waits for a consumer."""

from contextlib import closing

import pytest
from kafka_client import Wire, batch
from load import check, load, wait_for_more
from parties import Mqtt, numbered, payloads
from queues import BRIEF_MS, api_error, channel_error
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
        with api_error(409, "replay running"):
            start_replay(queues, queue)
        with channel_error(406, "replay running"):
            queues.consume(queue, replay_from="beginning")
        assert queues.amqp.get(queue) is None
    assert take_everything(queues, queue) == [*HISTORY, b"waiting"]


def test_a_cancel_frees_the_backlog(broker, queues, queue, protocol):
    with paused(broker):
        start_replay(queues, queue)
        assert queues.api("DELETE", queue, "replay")["state"] == "cancelled"
        assert queues.consume(queue, protocol).take(1)[0].payload == b"waiting"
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


@pytest.mark.parametrize(("flood_mib", "state"), [(8, "done"), (24, "failed")])
def test_the_log_keeps_what_a_replay_needs_up_to_16_mib_over_its_size(
    broker, queues, name, flood_mib, state
):
    history = [payload.ljust(100_000) for payload in numbered(0, 30)]
    queues.send(name, *history)
    queue, stream = queues.declare(), broker.create("stream", f"{name}-flood")["name"]
    with closing(Wire(broker)) as wire:
        for _ in range(flood_mib // 4):
            assert wire.produce(stream, batch([bytes(1 << 18)] * 16))[0] == 0
    with paused(broker):
        start_replay(queues, queue)
        keep_log(broker, 4 << 20)
    progress = wait_for_end(queues, queue)
    got = take_everything(queues, queue)
    assert progress["state"] == state and got == history[: len(got)]
    assert got == history if state == "done" else "trimmed" in progress["error"]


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


def test_a_consumer_gets_the_replay_and_then_the_backlog(broker, queues, name, protocol):
    history = [b"%d " % number * 2000 for number in range(300)]
    queues.connect(Mqtt).publish(name, *history)
    queue = queues.declare()
    queues.amqp.connection.channel().basic_publish("", queue, b"not in the log")
    queues.send(queue, b"waiting")
    with paused(broker):
        consumer = queues.consume(queue, protocol, ack=True, replay_from="beginning")
        assert payloads(consumer.take(302)) == [*history, b"waiting", b"not in the log"]


def test_messages_that_come_due_during_a_replay_are_not_doubled(broker, queues):
    queue = broker.create("queue", queues.name, "load/#", "delayed")["name"]
    mqtt, delayed = queues.connect(Mqtt), numbered(0, 20)
    with load(broker, "only", is_patient=True) as ledgers:
        for turn, payload in enumerate(delayed, 1):
            mqtt.publish("delayed", payload, headers={"x-delay": str(turn * BRIEF_MS // 5)})
        with paused(broker):
            start_replay(queues, queue)
            queues.outlast(2 * BRIEF_MS)
        assert wait_for_end(queues, queue)["state"] == "done"
        wait_for_more(ledgers, 100)
    queues.wait(queue, delayed=0)
    got = take_everything(queues, queue)
    assert sorted((it for it in got if it.isdigit()), key=int) == delayed
    check(ledgers, [it for it in got if not it.isdigit()])
