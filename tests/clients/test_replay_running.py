"""A replay that takes a while: its progress, its cancellation, and kills in the middle of it."""

import pytest
from broker import wait_for
from load import check, load
from parties import KafkaProducer, numbered
from replays import keep_log, paused, start_replay, take_everything

# So that a replay is still running a few requests after its start. One in fifty matches.
UNMATCHED, MATCHED = 49, 2000
HISTORY = numbered(0, MATCHED)


@pytest.fixture
def broker(own_broker):
    keep_log(own_broker)
    return own_broker


@pytest.fixture
def queue(broker, queues, name):
    """An empty queue with `HISTORY` to come, spread through a long log."""
    with KafkaProducer(broker) as kafka:
        for start in range(0, MATCHED, 200):
            kafka.publish(name, *HISTORY[start : start + 200])
            kafka.publish(f"{name}/other", *[b"unmatched"] * 200 * UNMATCHED)
    return queues.declare()


def progress(queues, queue):
    return queues.api("GET", queue, "replay")


def test_progress_rises_to_the_total(queues, queue):
    seen = [start_replay(queues, queue)]
    wait_for(lambda: seen.append(progress(queues, queue)) or seen[-1]["state"] == "done", "its end")
    assert seen[0]["state"] == "running"
    for field in ["scanned", "resent"]:
        assert [it[field] for it in seen] == sorted(it[field] for it in seen)
    total = MATCHED * (1 + UNMATCHED)
    assert seen[-1].items() >= {"scanned": total, "total": total, "resent": MATCHED}.items()
    assert queues.state(queue, "replay", "ready") == {"replay": seen[-1], "ready": MATCHED}


def test_a_cancel_keeps_what_was_resent_and_lets_live_messages_through(broker, queues, queue):
    start_replay(queues, queue)
    wait_for(lambda: progress(queues, queue)["resent"], "the first messages")
    with paused(broker):
        queues.cli("replay", queue, "--cancel")
    cancelled = progress(queues, queue)
    assert cancelled["state"] == "cancelled" and cancelled["scanned"] < cancelled["total"]
    queues.send(queue, b"live")
    queues.restart(3)
    assert take_everything(queues, queue) == [*HISTORY[: cancelled["resent"]], b"live"]


def test_a_replay_goes_on_after_kills_and_doubles_nothing(queues, queue):
    queues.send(queue, b"waiting")
    start_replay(queues, queue)
    for shards in [1, 8, 3]:
        queues.send(queue, b"live %d" % shards)
        queues.restart(shards)
    assert take_everything(queues, queue) == [*HISTORY, b"waiting", b"live 1", b"live 8", b"live 3"]


def test_kills_under_load_leave_no_gap_in_the_log_or_at_the_seam(broker, queues, name):
    ledgers, late = [], []
    for index, shards in enumerate([1, 8, 3]):
        with load(broker, index) as publishers:
            late.append(broker.create("queue", f"{name}-{index}", "load/#")["name"])
            start_replay(queues, late[-1])
            broker.kill()
        ledgers += publishers
        queues.restart(shards)
    for queue in late:
        check(ledgers, take_everything(queues, queue))


def test_what_was_acked_during_a_replay_stays_gone_after_a_clean_stop(broker, queues, queue):
    consumer = queues.consume(queue, window=10, replay_from="beginning")
    consumer.ack(*consumer.take(10))
    consumer.take(10)
    broker.stop()
    queues.restart(3)
    assert take_everything(queues, queue) == HISTORY[10:]
