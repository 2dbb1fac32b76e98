#!/usr/bin/env python3
"""Measures a long backlog and many queues, on Trifurca and RabbitMQ, and prints Markdown tables.

Every run has a fresh broker on one CPU, and the load generator on another. The exit status is 0
only if everything was measured and met its goal.
"""

import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

import brokers
import generator
import harness
import specialists
from brokers import Broker, Launcher, NotInstalledError, RunError
from harness import Rig, positive, verdict
from tables import Column, Figure, table

MIB = 1024 * 1024
PAYLOAD_BYTES = 100
ANSWER_TIMEOUT_S = 30
PUBLISH_TIMEOUT_S = 90
DISK_SETTLE_S = 10

MEMORY_GOAL_BYTES = 150 * MIB
DISK_LEFT_GOAL = 0.05
SPREAD_GOAL = 0.5


@dataclass(frozen=True)
class Options(Rig):
    """The command line."""

    window: int
    backlog: int
    queues: int
    messages: int
    repeats: int
    peer_backlog: int
    peer_queues: int
    peer_messages: int
    peer_repeats: int
    only: str | None


@dataclass(frozen=True)
class Side:
    """One of the two brokers, and how much it is given to do."""

    start: Callable[[Launcher], Broker]
    backlog: int
    queues: int
    messages: int
    repeats: int


@dataclass(frozen=True)
class Sample:
    """The figures of one run, in which every message came once and in order."""

    messages: int
    published_per_s: int
    received_per_s: int
    generator_busy: float
    full_disk_bytes: int
    """Zero unless the queues were filled first."""


def measure(options: Options, broker: Broker, messages: int, *arguments: str) -> Sample:
    """Runs the load generator once. The queues stay, since deleting them would free the disk."""
    command = [
        *options.generator("amqp", broker),
        *("--durable", "--confirms", "--consumer-acks", "--keep", "--size", str(PAYLOAD_BYTES)),
        *("--messages", str(messages), "--window", str(options.window), *arguments),
        *("--timeout", f"{ANSWER_TIMEOUT_S}s", "--duration", f"{PUBLISH_TIMEOUT_S}s"),
    ]
    full_disk_bytes = 0
    with generator.generating(command) as process:
        assert process.stderr
        if "--pause" in arguments:
            log = ""
            while not (line := process.stderr.readline()).startswith("paused:"):
                if not line:
                    raise RunError(f"{broker.name}'s queue was not filled:\n{log}")
                log += line
            full_disk_bytes = broker.disk_bytes()
        # This ends its input, and so the pause.
        result = generator.finish(process)
    counts = result.counts
    if counts["duplicated"] or counts["reordered"]:
        raise RunError(f"{broker.name} duplicated or reordered messages: {counts}")
    sample = Sample(
        messages=counts["published"],
        published_per_s=result.published_per_s,
        received_per_s=result.received_per_s,
        generator_busy=result.busy,
        full_disk_bytes=full_disk_bytes,
    )
    print(
        f"  {broker.name}, {sample.messages:,} messages, {' '.join(arguments)}:"
        f" {sample.published_per_s:,}/s in, {sample.received_per_s:,}/s out",
        file=sys.stderr,
    )
    return sample


def long_backlog(options: Options, side: Side) -> Column:
    """Fills one queue while nobody consumes, and then drains it."""
    with options.launching() as launcher:
        broker = side.start(launcher)
        arguments = ["--backlog", "--pause", "--prefetch", str(options.window)]
        sample = measure(options, broker, side.backlog, *arguments)
        time.sleep(DISK_SETTLE_S)
        peak_bytes, left_bytes = broker.peak_resident_bytes(), broker.disk_bytes()
    # The two counts may differ, so disk use is compared per message.
    figures = [
        Figure("Messages queued", sample.messages, has_ratio=False),
        Figure("Filled, a second", sample.published_per_s),
        Figure("Drained, a second", sample.received_per_s),
        Figure("Peak resident memory", peak_bytes / MIB, "{:,.0f} MiB"),
        Figure("Disk when full", sample.full_disk_bytes / MIB, "{:,.0f} MiB", has_ratio=False),
        Figure("Disk per message", sample.full_disk_bytes / sample.messages, "{:,.0f} bytes"),
        Figure(f"Disk {DISK_SETTLE_S} s after the drain", left_bytes / MIB, "{:,.1f} MiB", False),
        Figure("Generator busy", sample.generator_busy, "{:.0%}", has_ratio=False),
    ]
    is_small = sample.messages == side.backlog and peak_bytes < MEMORY_GOAL_BYTES
    is_returned = left_bytes <= DISK_LEFT_GOAL * sample.full_disk_bytes
    goals = {
        f"{side.backlog:,} messages in under {MEMORY_GOAL_BYTES // MIB} MiB": is_small,
        "Drained at least as fast as filled": sample.received_per_s >= sample.published_per_s,
        f"At least {1 - DISK_LEFT_GOAL:.0%} of the disk space returned": is_returned,
    }
    return Column(broker, figures, goals)


def many_queues(options: Options, side: Side) -> Column:
    """Gives one queue and many the same load: first with no consumer, and then with one."""
    # A prefetch would count for each queue, and so give the many more room than the one.
    modes = {"with no consumer": ["--backlog"], "while consumed": []}
    figures = [Figure("Queues", side.queues, has_ratio=False)]
    goals, samples = {}, []
    for mode, arguments in modes.items():
        one: list[Sample] = []
        many: list[Sample] = []
        # Taking turns spreads the machine's moods over both.
        for queues, own in [(1, one), (side.queues, many)] * side.repeats:
            with options.launching() as launcher:
                broker = side.start(launcher)
                sample = measure(options, broker, side.messages, f"--queues={queues}", *arguments)
                own.append(sample)
        fed = [statistics.median(it.published_per_s for it in own) for own in (one, many)]
        figures += [
            Figure(f"One queue, fed a second {mode}", fed[0]),
            Figure(f"All queues, fed a second {mode}", fed[1]),
            Figure(f"All to one, {mode}", fed[1] / fed[0], "{:.2f}", has_ratio=False),
        ]
        goal = f"{side.queues:,} queues fed at {SPREAD_GOAL:.0%} of the rate of one, {mode}"
        goals[goal] = fed[1] >= SPREAD_GOAL * fed[0]
        samples += one + many
    figures += [
        Figure("Messages in a run, at least", min(it.messages for it in samples), has_ratio=False),
        Figure("Runs behind each median", side.repeats, has_ratio=False),
        Figure(
            "Generator busy, at most", max(it.generator_busy for it in samples), "{:.0%}", False
        ),
    ]
    return Column(broker, figures, goals)


SCENARIOS = {
    "backlog": ("A long backlog", long_backlog),
    "queues": ("Many queues", many_queues),
}


def compare(
    options: Options, scenario: Callable[[Options, Side], Column], ours: Side, theirs: Side
) -> bool:
    """Prints one scenario, and returns whether both sides were measured and the goals met."""
    columns = []
    try:
        for side in (ours, theirs):
            columns.append(scenario(options, side))
    except (NotInstalledError, RunError) as error:
        print(f"Not measured: {error}\n")
    if not columns:
        return False
    print(table(columns), end="\n\n")
    for goal, is_met in columns[0].goals.items():
        print(f"- {goal}: {verdict(is_met)}")
    return len(columns) == 2 and all(columns[0].goals.values())


def parse_options() -> Options:
    """Reads and checks the command line."""
    parser = harness.parser(__doc__)
    for name, default, peer_default, meaning in [
        ("backlog", 10_000_000, 1_000_000, "messages in the long backlog"),
        ("queues", 10_000, 2_000, "how many are many queues"),
        ("messages", 2_000_000, 50_000, "messages in each run with one queue or many"),
        ("repeats", 3, 1, "how often each of those runs is made"),
    ]:
        parser.add_argument(f"--{name}", type=positive, default=default, metavar="N", help=meaning)
        parser.add_argument(
            f"--peer-{name}", type=positive, default=peer_default, metavar="N", help="for RabbitMQ"
        )
    parser.add_argument("--window", type=positive, default=1000, metavar="N", help="in flight")
    parser.add_argument("--only", choices=SCENARIOS, help="one scenario")
    return Options(**vars(harness.parse(parser)))


def main() -> bool:
    """Runs everything, and returns whether it met its goals."""
    options = parse_options()
    ours = Side(
        lambda launcher: brokers.trifurca(launcher, options.binary),
        *(options.backlog, options.queues, options.messages, options.repeats),
    )
    theirs = Side(
        lambda launcher: specialists.rabbitmq(launcher)[0],
        *(options.peer_backlog, options.peer_queues, options.peer_messages, options.peer_repeats),
    )
    print(
        f"{options.describe()}\nDurable queues, persistent messages of {PAYLOAD_BYTES} bytes,"
        f" confirms and acks, {options.window:,} in flight."
    )
    outcomes = []
    for name, (title, scenario) in SCENARIOS.items():
        if options.only in (None, name):
            print(f"\n### {title}\n", flush=True)
            outcomes.append(compare(options, scenario, ours, theirs))
    return all(outcomes)


if __name__ == "__main__":
    harness.run(main)
