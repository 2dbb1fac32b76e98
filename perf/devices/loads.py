"""The two loads, each one publisher to one subscriber at QoS 0 with a window of messages."""

import select
import time
from contextlib import closing
from dataclasses import dataclass

import generator
from brokers import Broker
from streaming.common import ANSWER_TIMEOUT_S, MIB, check

from . import wire
from .common import Options
from .filters import RUN_ID, TOPIC

PAYLOAD_BYTES = 64
WARMUP_S = 0.5


@dataclass(frozen=True)
class Sample:
    """The figures of one run, in which nothing was lost."""

    received_per_s: int
    generator_busy: float
    changes_per_s: float = 0


def one_topic(options: Options, broker: Broker) -> Sample:
    """Runs `trifurca bench`."""
    command = [
        *options.generator("mqtt", broker),
        *("--id", RUN_ID, f"--window={options.window}", f"--size={PAYLOAD_BYTES}"),
        *(f"--warmup={WARMUP_S * 1000:.0f}ms", f"--duration={options.duration_s}s"),
    ]
    result = generator.run(command, options.duration_s + ANSWER_TIMEOUT_S)
    check(result.received_per_s > 0, "nothing was delivered in the measured time")
    check(result.counts["lost"] == 0, "messages were lost")
    return Sample(result.received_per_s, result.busy)


class _Flood:
    """Sends the same bytes over and over, and counts those that come back."""

    def __init__(
        self, publisher: wire.Client, subscriber: wire.Client, packets: bytes, window_bytes: int
    ) -> None:
        self._out, self._in = publisher.socket, subscriber.socket
        self._packets, self._window_bytes = memoryview(packets), window_bytes
        self._scratch = bytearray(MIB)
        self.sent_bytes = self.received_bytes = 0

    def step(self, until_bytes: int | None = None) -> None:
        """Moves what can move, with nothing sent beyond `until_bytes` in all."""
        room = (until_bytes or self.received_bytes + self._window_bytes) - self.sent_bytes
        # There can be more files open than `select` takes.
        poll = select.poll()
        poll.register(self._in, select.POLLIN)
        if room:
            poll.register(self._out, select.POLLOUT)
        ready = dict(poll.poll(ANSWER_TIMEOUT_S * 1000))
        check(bool(ready), "messages were lost")
        if self._out.fileno() in ready:
            self.sent_bytes += self._out.send(
                self._packets[self.sent_bytes % len(self._packets) :][:room]
            )
        if self._in.fileno() in ready:
            count = self._in.recv_into(self._scratch)
            check(count > 0, "the broker closed a connection")
            self.received_bytes += count

    def run(self, duration_s: float) -> float:
        """Returns the bytes a second that were delivered."""
        started, before = time.monotonic(), self.received_bytes
        while (elapsed_s := time.monotonic() - started) < duration_s:
            self.step()
        return (self.received_bytes - before) / elapsed_s


def many_topics(options: Options, broker: Broker) -> Sample:
    """Publishes to each topic in turn, so no two messages in a row share one.

    `trifurca bench` does that only for Kafka consumers. At QoS 0 a delivery is as long as its
    PUBLISH, so counting bytes counts messages, and Python is fast enough.
    """
    topics = [f"{TOPIC}/{number:05}" for number in range(options.topics)]
    packets = [wire.publish(topic, bytes(PAYLOAD_BYTES)) for topic in topics]
    size = len(packets[0])
    with (
        closing(wire.Client(broker, "collector")) as subscriber,
        closing(wire.Client(broker, "gateway")) as publisher,
    ):
        subscriber.await_login().send(wire.subscribe([f"{TOPIC}/+"]))
        subscriber.await_grant()
        cycle = b"".join(packets) * (options.window // options.topics + 1)
        flood = _Flood(publisher.await_login(), subscriber, cycle, options.window * size)
        flood.run(WARMUP_S)
        cpu_before_s = time.thread_time()
        bytes_per_s = flood.run(options.duration_s)
        busy = (time.thread_time() - cpu_before_s) / options.duration_s
        whole_bytes = flood.sent_bytes + -flood.sent_bytes % size
        while flood.received_bytes < whole_bytes:
            flood.step(whole_bytes)
        subscriber.ping()
    check(bytes_per_s > 0, "nothing was delivered in the measured time")
    return Sample(round(bytes_per_s / size), busy)
