"""One long stream over Kafka: reads from random times, catching up, memory, and `kill -9`."""

import time
from contextlib import AbstractContextManager

import brokers
from brokers import Broker
from harness import Outcome
from tables import Figure, markdown

from streaming.common import (
    MIB,
    PRODUCE_TIMEOUT_S,
    READ_PAUSE_S,
    RECORDS_PER_MIB,
    Options,
    Produced,
    Producer,
    check,
    first_success,
    kafka_arguments,
    note,
    produce,
    producing,
    read_figures,
)
from streaming.disk import BareReader
from streaming.history import History
from streaming.kafka import Consumer

FIRST_RECORD_GOAL_MS = 20
MEMORY_GOAL_BYTES = 300 * MIB
RESTART_GOAL_S = 2

BEFORE_KILL_MIB = 256
"""Enough for the producer to have filled the broker's buffers several times over."""
RATE, MEMORY = "{:,.0f} MiB/s", "{:,.0f} MiB"


def disk_bytes(options: Options) -> int:
    """Returns the size of the payloads that it stores."""
    live_mib = 3 * options.live_seconds * options.live_rate // RECORDS_PER_MIB
    return (options.stream_mib + live_mib + BEFORE_KILL_MIB) * MIB


class Trial:
    """The steps, and what they have found so far."""

    def __init__(self, options: Options, broker: Broker) -> None:
        assert broker.data_dir
        self.options, self.data_dir = options, broker.data_dir
        self.arguments = kafka_arguments(options.stream_partitions, options.batch)
        self.history = History(options)
        self.times_ms = range(0)
        self.figures: list[Figure] = []
        self.goals: dict[str, bool] = {}

    def add(self, *figures: Figure) -> None:
        """Keeps rows for the table, and shows them at once in case a later step fails."""
        self.figures += figures
        for figure in figures:
            note(f"{figure.title}: {figure}")

    def fill(self, broker: Broker) -> None:
        """Writes the stream."""
        filled = produce(self.options, broker, "kafka", self.options.stream_mib, *self.arguments)
        with Consumer(broker) as consumer:
            self.history.end_run(consumer, filled.records)
            self.times_ms = self.history.times_ms(consumer)
        self.add(
            Figure("Filled", filled.mib_per_s, RATE),
            Figure("Generator busy", filled.generator_busy, "{:.0%}"),
            Figure("On disk", broker.disk_bytes() / MIB, MEMORY),
            Figure("Peak resident memory so far", broker.peak_resident_bytes() / MIB, MEMORY),
        )

    def seek(self, consumer: Consumer, when: str, producer: Producer | None = None) -> None:
        """Reads from random times in the fill, in turn with bare reads from the disk."""
        bare, bare_ms = BareReader(self.data_dir, self.options.seed + len(self.figures)), []

        def go_on() -> bool:
            time.sleep(READ_PAUSE_S)
            bare_ms.append(bare.read_ms())
            return not producer or producer.is_running()

        reads = self.options.reads
        took_ms = self.history.read_from_random_times(consumer, self.times_ms, reads, go_on)
        self.add(*read_figures(f"First record from a random time, {when}", took_ms))
        self.add(*read_figures(f"Bare read of 1 MiB, {when}", bare_ms)[1:])
        goal = f"Every first record in under {FIRST_RECORD_GOAL_MS} ms, {when}"
        self.goals[goal] = max(took_ms) < FIRST_RECORD_GOAL_MS

    def catch_up(self, consumer: Consumer, when: str) -> None:
        """Reads the whole stream."""
        start = time.perf_counter()
        records = sum(self.history.read_all(consumer))
        mib_per_s = records / RECORDS_PER_MIB / (time.perf_counter() - start)
        check(records == sum(self.history.ends), f"the whole stream came as {records:,} records")
        self.add(
            Figure(f"Whole stream read, {when}: records", records),
            Figure(f"Whole stream read, {when}: rate", mib_per_s, RATE),
        )

    def live(self, broker: Broker) -> AbstractContextManager[Producer]:
        """Runs a producer at a steady rate. It shares its CPU with the reader, so must not spin."""
        rate, seconds = self.options.live_rate, self.options.live_seconds
        pace = [f"--rate={rate}", f"--messages={rate * seconds}", "--no-spin"]
        return producing(self.options, broker, "kafka", *self.arguments, *pace)

    def wait_for(self, producer: Producer, consumer: Consumer, records: int) -> None:
        """Waits until the stream has that many of the producer's records."""
        count, due = self.options.stream_partitions, sum(self.history.ends) + records
        producer.wait_until(lambda: sum(consumer.end_offsets(count)) >= due)

    def finish(self, producer: Producer, consumer: Consumer) -> Produced:
        """Waits for the producer's end, and checks that the stream has all it wrote."""
        produced = producer.finish()
        self.history.end_run(consumer, produced.records)
        return produced

    def seek_beside_producer(self, broker: Broker, consumer: Consumer) -> None:
        """Reads from random times while records come in."""
        with self.live(broker) as producer:
            self.wait_for(producer, consumer, 1)
            self.seek(consumer, "beside the live producer", producer)
            self.finish(producer, consumer)

    def produce_beside_reader(self, broker: Broker, consumer: Consumer) -> None:
        """Times the live producer alone, and then while a reader catches up as fast as it can."""
        with self.live(broker) as producer:
            alone = self.finish(producer, consumer)
        with self.live(broker) as producer:
            start, records = time.perf_counter(), 0
            while producer.is_running():
                for count in self.history.read_all(consumer):
                    records += count
                    if not producer.is_running():
                        break
            mib_per_s = records / RECORDS_PER_MIB / (time.perf_counter() - start)
            beside = self.finish(producer, consumer)
        for when, produced in [("alone", alone), ("beside a reader that catches up", beside)]:
            for name, key in [("median", "p50"), ("p99", "p99"), ("maximum", "max")]:
                title = f"Live producer's latency, {when}: {name}"
                self.add(Figure(title, produced.latency_ms[key], "{:,.1f} ms"))
        self.add(Figure("That reader's rate", mib_per_s, RATE))

    def weigh(self, broker: Broker, when: str) -> None:
        """Notes the most memory that the process has had."""
        peak_bytes = broker.peak_resident_bytes()
        self.add(Figure(f"Peak resident memory, {when}", peak_bytes / MIB, MEMORY))
        goal = f"Under {MEMORY_GOAL_BYTES // MIB} MiB resident, {when}"
        self.goals[goal] = peak_bytes < MEMORY_GOAL_BYTES

    def kill(self, broker: Broker, consumer: Consumer) -> int:
        """Kills the broker under a producer at full speed, and returns how much that had stored."""
        endless = f"--duration={PRODUCE_TIMEOUT_S}s"
        records = min(BEFORE_KILL_MIB, self.options.stream_mib) * RECORDS_PER_MIB
        with producing(self.options, broker, "kafka", *self.arguments, endless) as producer:
            self.wait_for(producer, consumer, max(records, 2 * self.options.window))
            self.weigh(broker, "from the start to the kill")
            return producer.cut_off(broker)

    def restart(self, launcher: brokers.Launcher, acknowledged: int) -> Broker:
        """Times a start, up to the fetch of the last record that was acknowledged."""

        def fetch() -> None:
            with Consumer(broker) as consumer:
                self.history.record_at(consumer, *self.history.place_of(acknowledged - 1))

        start = time.perf_counter()
        broker = brokers.trifurca(launcher, self.options.binary)
        first_success(fetch)
        took_s = time.perf_counter() - start
        self.add(Figure("Restart after `kill -9`, to the first fetch", took_s, "{:,.2f} s"))
        self.goals[f"Restarted in under {RESTART_GOAL_S} s"] = took_s < RESTART_GOAL_S
        return broker


def measure(options: Options) -> Outcome:
    """Takes one data directory through every step."""
    with options.launching() as launcher:
        broker = brokers.trifurca(launcher, options.binary)
        trial = Trial(options, broker)
        trial.fill(broker)
        with Consumer(broker) as consumer:
            trial.seek(consumer, "idle")
            trial.seek_beside_producer(broker, consumer)
            trial.catch_up(consumer, "idle")
            trial.produce_beside_reader(broker, consumer)
            acknowledged = trial.kill(broker, consumer)
        broker = trial.restart(launcher, acknowledged)
        with Consumer(broker) as consumer:
            trial.history.end_run(consumer, acknowledged, may_have_more=True)
            trial.seek(consumer, "after the restart")
            trial.catch_up(consumer, "after the restart")
        trial.weigh(broker, "after the restart")
    return Outcome(
        f"{options.stream_mib:,} MiB in {options.stream_partitions:,} partition(s), in batches of"
        f" {options.batch:,} records. The live producer sends {options.live_rate:,} a second for"
        f" {options.live_seconds} s. Every acknowledged record was there after the restart.\n\n"
        + markdown(["", broker.name], [[it.title, str(it)] for it in trial.figures]),
        trial.goals,
    )
