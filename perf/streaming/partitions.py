"""Many partitions written at once, against one that is given the same load."""

import os
import statistics
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import brokers
from brokers import LOOPBACK, Broker
from harness import Outcome
from tables import markdown

from streaming.common import (
    ANSWER_TIMEOUT_S,
    MIB,
    RECORDS_PER_MIB,
    REQUEST_RECORDS,
    STREAM,
    Options,
    Produced,
    check,
    kafka_arguments,
    note,
    produce,
)
from streaming.kafka import Consumer

SPREAD_GOAL = 0.5
SMALL_BATCH = 10
TOPICS = 10_000
"""With ten keys for each of 1,000 partitions, hardly one is left out."""


@dataclass(frozen=True)
class Sample:
    """One run, after which the end offsets added up to what was acknowledged."""

    mib_per_s: float
    cpu_ms_per_mib: float
    written_per_byte: float
    peak_mib: float
    generator_busy: float
    partitions_written: int


def same_batches(options: Options, broker: Broker, partitions: int) -> Produced:
    """Batches of one size. A partition takes one in a request, so many take fewer requests."""
    arguments = kafka_arguments(partitions, options.batch)
    return produce(options, broker, "kafka", options.run_mib, *arguments)


def same_requests(options: Options, broker: Broker, partitions: int) -> Produced:
    """Requests of one size, which for many partitions are cut into small batches."""
    batch = REQUEST_RECORDS if partitions == 1 else SMALL_BATCH
    return produce(options, broker, "kafka", options.run_mib, *kafka_arguments(partitions, batch))


def routed(options: Options, broker: Broker, partitions: int) -> Produced:
    """MQTT messages, whose topics pick their partitions."""
    command = [str(options.binary), "stream", "create", STREAM, f"--bind={STREAM}.#"]
    command += [f"--partitions={partitions}", f"--url=http://{LOOPBACK}:{broker.port}"]
    created = subprocess.run(
        command, capture_output=True, text=True, timeout=ANSWER_TIMEOUT_S, check=False
    )
    check(created.returncode == 0, f"the stream was not created:\n{created.stderr}")
    arguments = ["--qos=1", "--consume-protocol=kafka", f"--partitions={partitions}"]
    return produce(options, broker, "mqtt", options.routed_mib, *arguments, f"--subtopics={TOPICS}")


Shape = Callable[[Options, Broker, int], Produced]
SHAPES: dict[str, Shape] = {"batches": same_batches, "requests": same_requests, "routed": routed}


def describe(options: Options, shape: str) -> str:
    """Returns what a shape's runs send."""
    return {
        "batches": f"Kafka, {options.run_mib:,} MiB in batches of {options.batch:,} records: one"
        f" in a request to one partition, and up to {REQUEST_RECORDS // options.batch} to many.",
        "requests": f"Kafka, {options.run_mib:,} MiB in requests of {REQUEST_RECORDS:,} records:"
        f" one batch to one partition, and batches of {SMALL_BATCH} to many.",
        "routed": f"MQTT at QoS 1, {options.routed_mib:,} MiB to {TOPICS:,} topics in turn.",
    }[shape]


def disk_bytes(options: Options) -> int:
    """Returns the size of the payloads that it stores at one time."""
    return max(options.run_mib, options.routed_mib) * MIB


def sample(options: Options, shape: str, partitions: int) -> Sample:
    """Writes to a fresh broker."""
    # Or this run would pay for the removal of the last one's files.
    os.sync()
    with options.launching() as launcher:
        broker = brokers.trifurca(launcher, options.binary)
        produced = SHAPES[shape](options, broker, partitions)
        cpu_s, written_bytes = broker.cpu_time_s(), broker.written_bytes()
        with Consumer(broker) as consumer:
            ends = consumer.end_offsets(partitions)
        peak_bytes = broker.peak_resident_bytes()
    check(sum(ends) == produced.records, f"{sum(ends):,} of {produced.records:,} were stored")
    note(f"{shape}, {partitions:,} partition(s): {produced.mib_per_s:,.0f} MiB/s")
    mib = produced.records / RECORDS_PER_MIB
    return Sample(
        mib_per_s=produced.mib_per_s,
        cpu_ms_per_mib=cpu_s * 1000 / mib,
        written_per_byte=written_bytes / MIB / mib,
        peak_mib=peak_bytes / MIB,
        generator_busy=produced.generator_busy,
        partitions_written=sum(end > 0 for end in ends),
    )


def median_rate(samples: Sequence[Sample]) -> float:
    """Returns the MiB a second of the middle run."""
    return statistics.median(it.mib_per_s for it in samples)


def cells(samples: Sequence[Sample], one: Sequence[Sample]) -> dict[str, str]:
    """Returns a row of the table, by its headings."""
    rates = [it.mib_per_s for it in samples]
    return {
        "Partitions written": f"{min(it.partitions_written for it in samples):,}",
        "MiB/s": f"{median_rate(samples):,.0f} ({min(rates):,.0f} to {max(rates):,.0f})",
        "Ratio to one": f"{median_rate(samples) / median_rate(one):.2f}",
        "Broker CPU, ms a MiB": f"{statistics.median(it.cpu_ms_per_mib for it in samples):.2f}",
        "Disk writes a byte": f"{statistics.median(it.written_per_byte for it in samples):.2f}",
        "Peak resident": f"{max(it.peak_mib for it in samples):,.0f} MiB",
        "Generator busy": f"{max(it.generator_busy for it in samples):.0%}",
    }


def measure(options: Options) -> Outcome:
    """Runs each shape, with one partition and many in turn."""
    rows, goals = [], {}
    for shape in options.shapes:
        one: list[Sample] = []
        many: list[Sample] = []
        # Taking turns spreads the machine's moods over both.
        for partitions, own in [(1, one), (options.partitions, many)] * options.repeats:
            own.append(sample(options, shape, partitions))
        rows += [{"Shape": shape} | cells(own, one) for own in (one, many)]
        goal = f"{options.partitions:,} partitions at {SPREAD_GOAL:.0%} of the rate of one, {shape}"
        goals[goal] = median_rate(many) >= SPREAD_GOAL * median_rate(one)
    return Outcome(
        f"The median of {options.repeats} run(s), and their range.\n\n"
        + "".join(f"- {shape}: {describe(options, shape)}\n" for shape in options.shapes)
        + "\n"
        + markdown(list(rows[0]), [list(row.values()) for row in rows]),
        goals,
    )
