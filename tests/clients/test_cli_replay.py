"""The command line's `replay` and `replay-log`."""

import signal

import pytest
from cli_client import CONFLICT, NOT_FOUND, Terminal, failure, fields, run, run_json, run_line
from parties import Mqtt, drain_queue, payloads


@pytest.fixture
def broker(own_broker):
    """The number of shards does not matter to the command line."""
    return own_broker


@pytest.fixture
def following(broker):
    """A `replay` on a terminal, whose 1,200 messages wait because disk space is low."""
    run(broker, "replay-log", "set", "--max-bytes=16MiB")
    with Mqtt(broker) as mqtt:
        mqtt.publish("a", *[bytes(4096)] * 1200)
    broker.create("queue", "q", "a")
    run(broker, "disk", "--reserve=1000PiB")
    with Terminal(broker, "replay", "q", "--from=beginning") as terminal:
        terminal.wait_for("0 of 1,200  0 resent")
        yield terminal


def test_the_replay_log_is_set_shown_replayed_and_deleted(broker):
    assert "replay log" in failure(broker, "replay-log", "show", status=NOT_FOUND)
    assert fields(run(broker, "replay-log", "set", "--max-bytes=1MiB"))["max bytes"] == "1 MiB"
    for number in range(3):
        run(broker, "publish", "a", f"{number}", f"--message-id=m{number}")
    assert fields(run(broker, "replay-log", "show"))["messages"] == "3"

    broker.create("queue", "q", "a")
    done = b'the replay into queue "q" is done: 2 messages resent\n'
    assert run(broker, "replay", "q", "--from=m1") == run(broker, "replay", "q") == done
    assert fields(run(broker, "queue", "show", "q"))["replay"] == "is done: 2 messages resent"
    assert payloads(drain_queue(broker, "q")) == [b"1", b"2"]
    assert '"m9"' in failure(broker, "replay", "q", "--from=m9", status=NOT_FOUND)

    everything = run_line(broker, "consume --queue new --bind a --replay-from 1h --count 3")
    assert everything == b"0\n1\n2\n"
    assert run(broker, "replay-log", "delete") == b"deleted the replay log\n"
    assert "replay log" in failure(broker, "consume", "--queue=q", "--replay-from=beginning")


def test_a_stream_is_the_source_when_it_is_named(broker):
    broker.create("stream", "s", "a")
    run(broker, "publish", "a", "old")
    broker.create("queue", "q", "a")
    (progress,) = run_json(broker, "replay", "q", "--from=beginning", "--stream=s")
    assert (progress["state"], progress["resent"]) == ("done", 1)
    options = "--queue r --bind a --replay-from beginning --replay-stream s --count 1"
    assert run_line(broker, f"consume {options}") == b"old\n"


def test_a_terminal_shows_progress_until_the_end(broker, following):
    run(broker, "disk", "--reserve=0")
    assert following.finish() == 0
    assert following.screen.endswith("is done: 1200 messages resent\r\n")


def test_ctrl_c_leaves_the_replay_running_and_says_how_to_cancel_it(broker, following):
    following.send_signal(signal.SIGINT)
    assert following.finish() == 130 and "--cancel" in following.screen
    assert b"is running: 0 of 1200 read" in run(broker, "replay", "q", "--detach")
    assert "replay" in failure(broker, "replay", "q", "--from=1h", status=CONFLICT)


def test_a_replay_that_is_cancelled_fails_the_command_that_follows_it(broker, following):
    assert b"was cancelled" in run(broker, "replay", "q", "--cancel")
    assert following.finish() == 1 and "was cancelled" in following.screen
    assert b"is running" in run(broker, "replay", "q", "--from=1h", "--detach")


def test_a_replay_that_fails_is_reported_with_its_cause(broker, following):
    run(broker, "replay-log", "delete")
    run(broker, "disk", "--reserve=0")
    assert following.finish() == 1, following.screen
    assert "has failed" in following.screen and "deleted" in following.screen
