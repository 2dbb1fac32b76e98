"""A thread that panics or fails takes the whole process with it, and the broker says why."""

import json
import os
import resource
import signal
import subprocess
from contextlib import contextmanager, suppress

import pytest
from broker import BINARY, PATIENCE_S, Broker, lacking
from load import check, load
from parties import Mqtt, drain_queue, payloads


@pytest.fixture(scope="module")
def _drills():
    if b"this is a drill" not in BINARY.read_bytes():
        lacking("only a debug build can be made to panic")


with_drills = pytest.mark.usefixtures("_drills")


@contextmanager
def doomed(directory, *flags, kind=Broker):
    broker = kind(directory, 3, *flags)
    try:
        resource.prlimit(broker.process.pid, resource.RLIMIT_CORE, (0, 0))
        yield broker
    finally:
        broker.kill()


def panic(broker, thread):
    order = broker.data_dir / f"panic-{thread}"
    order.touch()
    assert broker.process.wait(PATIENCE_S) == -signal.SIGABRT
    order.unlink()


class Unheard(Broker):
    """Its standard error is a pipe that is full."""

    def launch(self, shards):
        self.unread, pipe = os.pipe()
        os.set_blocking(pipe, False)
        with suppress(BlockingIOError):
            while True:
                os.write(pipe, b"-")
        os.set_blocking(pipe, True)
        command = self.command(shards)
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=pipe, text=True)
        os.close(pipe)

    def kill(self):
        super().kill()
        os.close(self.unread)


@with_drills
def test_a_panic_of_one_shard_under_load_ends_the_process_and_loses_nothing(scratch):
    with doomed(scratch, "--log-level=off") as broker:
        broker.create("queue", "work", "load/#")
        with load(broker, "only") as ledgers:
            panic(broker, "shard-1")
        line = broker.log.splitlines()[0]
        assert "ERROR shard-1 has panicked at src/" in line and "this is a drill" in line
        assert "the broker stops" in line
        broker.start(2)
        check(ledgers, payloads(drain_queue(broker, "work")))


@with_drills
@pytest.mark.parametrize("thread", ["shard-2", "main"])
def test_a_panic_is_an_event_of_the_json_log(scratch, monkeypatch, thread):
    monkeypatch.delenv("RUST_BACKTRACE", raising=False)
    with doomed(scratch, "--log-format=json") as broker:
        panic(broker, thread)
    *_, last = map(json.loads, broker.log.splitlines())
    assert (last["level"], last["threadName"]) == ("ERROR", thread) and last["timestamp"]
    assert "this is a drill" in last["message"]


@with_drills
def test_a_panic_ends_the_process_though_nobody_reads_its_log(scratch):
    with doomed(scratch, kind=Unheard) as broker:
        panic(broker, "shard-0")


def test_a_failed_shard_ends_the_process_though_nobody_reads_its_log(scratch):
    with doomed(scratch, kind=Unheard) as broker:
        broker.create("stream", "history", "a")
        # A file is in the way of the stream's directory.
        (broker.data_dir / "streams").touch()
        with Mqtt(broker) as mqtt:
            mqtt.client.publish("a", bytes(2 << 20), 1)
            mqtt.poll_until(lambda: "end" in mqtt.answers, "the end of the connection")
        assert broker.process.wait(PATIENCE_S) == 1
