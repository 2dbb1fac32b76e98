"""The work that must not disturb live traffic: a catch-up read, compaction and a scrape."""

import shutil
import time
from collections.abc import Iterator
from contextlib import closing
from threading import Event
from typing import ClassVar, Protocol

import generator
from brokers import Broker
from devices import wire
from streaming.common import (
    PRODUCE_TIMEOUT_S,
    RECORD_BYTES,
    RECORDS_PER_MIB,
    REQUEST_RECORDS,
    RUN_ID,
    check,
    kafka_arguments,
)
from streaming.kafka import Consumer

import api
from comparison.options import Options
from comparison.wording import MIB, number

POLL_S = 0.02


class Chore(Protocol):
    """Work that is prepared once, and then done in spells."""

    title: ClassVar[str]
    uses_disk: ClassVar[bool]

    def __init__(self, options: Options, broker: Broker) -> None: ...

    def work(self, stop: Event) -> None:
        """Keeps the broker at it until told to stop, and leaves it at rest."""

    def describe(self, worked_s: float) -> str:
        """Says what was done in all spells together."""


class CatchUp:
    """A Kafka consumer that reads a long stream from the disk as fast as it can."""

    title: ClassVar[str] = "a catch-up read"
    uses_disk: ClassVar[bool] = True
    BATCH = 100

    def __init__(self, options: Options, broker: Broker) -> None:
        free_mib = shutil.disk_usage(options.temp_dir).free // MIB
        check(free_mib > 1.25 * options.catch_up_mib, f"only {free_mib:,} MiB of disk are free")
        command = [
            *options.generator("kafka", broker),
            *("--id", RUN_ID, "--consumers=0", f"--size={RECORD_BYTES}"),
            *(f"--messages={options.catch_up_mib * RECORDS_PER_MIB}", "--timeout=30s"),
            *(f"--window={5 * REQUEST_RECORDS}", *kafka_arguments(1, self.BATCH)),
        ]
        self._broker, self._read = broker, 0
        self._records = generator.run(command, PRODUCE_TIMEOUT_S).counts["acknowledged"]

    def work(self, stop: Event) -> None:
        with Consumer(self._broker) as consumer:
            while not stop.is_set():
                offset = self._read % self._records
                count = sum(batch.record_count for batch in consumer.fetch(0, offset))
                check(count > 0, f"the stream has nothing at {offset:,}")
                self._read += count

    def describe(self, worked_s: float) -> str:
        mib = self._read / RECORDS_PER_MIB
        return (
            f"A Kafka consumer read {mib:,.0f} MiB at {number(mib / worked_s)} MiB/s from a stream"
            f" of {self._records // RECORDS_PER_MIB:,} MiB, going on where it had stopped."
        )


class Compaction:
    """Passes over a stream, one after the other, each of which has to rewrite all of it."""

    title: ClassVar[str] = "compaction"
    uses_disk: ClassVar[bool] = True
    STREAM = "compacted"
    KEYS_APART = RECORDS_PER_MIB // 2
    """Half a chunk. Records that far apart are replaced before each pass."""
    PASS_TIMEOUT_S = 300

    def __init__(self, options: Options, broker: Broker) -> None:
        self._broker, self._keys = broker, options.compaction_mib * RECORDS_PER_MIB
        self._passes = self._replaced = 0
        eager = {"cleanup": "compact", "min_dirty_ratio": 0, "segment_ms": 1}
        api.create(broker, "stream", self.STREAM, f"{self.STREAM}/#", **eager)
        self._publish(range(self._keys))
        self._pass()

    def _publish(self, keys: range) -> None:
        def packets(start: int) -> Iterator[bytes]:
            for key in keys[start : start + RECORDS_PER_MIB]:
                yield wire.publish(f"{self.STREAM}/{key}", bytes(RECORD_BYTES))

        with closing(wire.Client(self._broker, self.STREAM)) as client:
            client.await_login()
            for start in range(0, len(keys), RECORDS_PER_MIB):
                client.send(b"".join(packets(start)))
                client.ping()

    def _pass(self) -> None:
        keys = range(self._passes % self.KEYS_APART, self._keys, self.KEYS_APART)
        self._publish(keys)
        self._replaced += len(keys)
        deadline = time.monotonic() + self.PASS_TIMEOUT_S
        while api.get(self._broker, "status")["counters"]["compaction_removed"] < self._replaced:
            check(time.monotonic() < deadline, "compaction did not remove the replaced records")
            time.sleep(POLL_S)
        self._passes += 1

    def work(self, stop: Event) -> None:
        while not stop.is_set():
            self._pass()

    def describe(self, worked_s: float) -> str:
        return (
            f"A compacted stream held {self._keys // RECORDS_PER_MIB:,} MiB. One record in"
            f" {self.KEYS_APART} was replaced, and again as soon as the old ones were removed:"
            f" {self._passes - 1} times in {worked_s:.1f} s."
        )


class Scrape:
    """A reader of `/metrics`, so frequent that a stall at each scrape would show in the p99."""

    title: ClassVar[str] = "a metrics scrape"
    uses_disk: ClassVar[bool] = False
    QUEUES = 1000
    INTERVAL_S = 0.1

    def __init__(self, options: Options, broker: Broker) -> None:
        queues = [f"--queues={self.QUEUES}", f"--messages={self.QUEUES}", "--durable", "--keep"]
        generator.run([*options.generator("amqp", broker), *queues])
        self._broker, self._scrapes, self._page_bytes = broker, 0, 0

    def work(self, stop: Event) -> None:
        while not stop.is_set():
            self._page_bytes = len(api.request(self._broker, "/metrics"))
            self._scrapes += 1
            stop.wait(self.INTERVAL_S)

    def describe(self, worked_s: float) -> str:
        return (
            f"The broker had {self.QUEUES:,} queues. Its metrics, of {self._page_bytes:,} bytes,"
            f" were read {self._scrapes} times in {worked_s:.1f} s."
        )
