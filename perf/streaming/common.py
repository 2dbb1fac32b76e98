"""What the parts share: the options, the records, and the load generator as their producer."""

import math
import re
import statistics
import struct
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import generator
from brokers import POLL_S, START_TIMEOUT_S, Broker, RunError
from harness import Rig
from tables import Figure

MIB = 1024 * 1024
RECORD_BYTES = 1024
RECORDS_PER_MIB = MIB // RECORD_BYTES
REQUEST_RECORDS = 1000
"""Just under the 1 MiB that Kafka's producer puts in a request."""
ANSWER_TIMEOUT_S = 30
PRODUCE_TIMEOUT_S = 3600
READ_PAUSE_S = 0.01
"""Between timed reads, so that each finds the broker as a lone reader would."""

RUN_ID = "streams"
STREAM = f"bench.{RUN_ID}.0"

STAMP = struct.Struct("<4xQQ")
"""The start of a payload: the record's number in its run, and nanoseconds since the run began."""

T = TypeVar("T")


@dataclass(frozen=True)
class Options(Rig):
    """The command line."""

    only: list[str]
    window: int
    batch: int
    stream_mib: int
    stream_partitions: int
    reads: int
    live_rate: int
    live_seconds: int
    partitions: int
    shapes: list[str]
    run_mib: int
    routed_mib: int
    repeats: int
    amqp_mib: int
    peer_mib: int
    seed: int


@dataclass(frozen=True)
class Produced:
    """A run of the load generator, in which every record was acknowledged."""

    records: int
    mib_per_s: float
    generator_busy: float
    latency_ms: Mapping[str, float]
    """To the acknowledgement, by percentile: p50, p99, max and so on."""


class Producer:
    """The load generator, while it writes to the stream."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        self._process = process

    def is_running(self) -> bool:
        """Returns whether it has yet to exit."""
        return self._process.poll() is None

    def wait_until(self, condition: Callable[[], bool]) -> None:
        """Waits for something that its writing brings about."""
        while not condition():
            if not self.is_running():
                self.finish()
                raise RunError("the producer finished too soon")
            time.sleep(POLL_S)

    def finish(self) -> Produced:
        """Waits for its end."""
        result = generator.finish(self._process)
        return Produced(
            records=result.counts["acknowledged"],
            mib_per_s=result.published_per_s / RECORDS_PER_MIB,
            generator_busy=result.busy,
            latency_ms=result.acknowledgement_ms,
        )

    def cut_off(self, broker: Broker) -> int:
        """Kills the broker, and returns how many records from the first on it had acknowledged."""
        broker.kill()
        _, log = self._process.communicate()
        match = re.search(r"publisher 0 failed after ([1-9]\d*) acknowledged", log)
        if match is None:
            raise RunError(f"the producer was not writing when the broker was killed:\n{log}")
        return int(match[1])


@contextmanager
def producing(
    options: Options, broker: Broker, protocol: str, *arguments: str
) -> Iterator[Producer]:
    """Runs one publisher with no consumer, until the end of the block."""
    command = [
        *options.generator(protocol, broker),
        *("--id", RUN_ID, "--keep", "--consumers=0", f"--size={RECORD_BYTES}"),
        *(f"--window={options.window}", f"--timeout={ANSWER_TIMEOUT_S}s", *arguments),
    ]
    with generator.generating(command, PRODUCE_TIMEOUT_S) as process:
        yield Producer(process)


def produce(options: Options, broker: Broker, protocol: str, mib: int, *arguments: str) -> Produced:
    """Writes `mib` of payloads as fast as the broker takes them."""
    records = mib * RECORDS_PER_MIB
    with producing(options, broker, protocol, f"--messages={records}", *arguments) as producer:
        produced = producer.finish()
    check(produced.records == records, f"{produced.records:,} of {records:,} were acknowledged")
    return produced


def kafka_arguments(partitions: int, batch: int) -> list[str]:
    """Returns the generator's options for a Kafka producer."""
    return [
        *("--acks=all", "--incompressible", f"--partitions={partitions}"),
        *(f"--batch={batch}", f"--request={REQUEST_RECORDS}"),
    ]


class RefusedError(RunError):
    """A broker answered with an error, which may pass."""


def first_success(attempt: Callable[[], T]) -> T:
    """Tries until a broker that has just started stops refusing."""
    deadline = time.monotonic() + START_TIMEOUT_S
    while True:
        try:
            return attempt()
        except (RefusedError, ConnectionError):
            if time.monotonic() > deadline:
                raise
            time.sleep(POLL_S)


def check(is_right: bool, complaint: str) -> None:
    """Ends the part if a broker has done something wrong."""
    if not is_right:
        raise RunError(complaint)


def note(text: str) -> None:
    """Tells how far the run has got."""
    print(f"  {text}", file=sys.stderr)


def percentile(values: Sequence[float], fraction: float) -> float:
    """Returns the least of the values that has `fraction` of them at or below it."""
    return sorted(values)[math.ceil(fraction * len(values)) - 1]


def read_figures(title: str, times_ms: Sequence[float]) -> list[Figure]:
    """Sums up timed reads."""
    return [
        Figure(f"{title}: reads", len(times_ms), has_ratio=False),
        Figure(f"{title}: median", statistics.median(times_ms), "{:,.1f} ms"),
        Figure(f"{title}: p99", percentile(times_ms, 0.99), "{:,.1f} ms"),
        Figure(f"{title}: maximum", max(times_ms), "{:,.1f} ms"),
    ]
