"""The latency of live traffic, alone and while the broker does a chore."""

import os
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

import brokers
from harness import verdict
from tables import markdown

from comparison import runs, wording
from comparison.chores import Chore
from comparison.options import Options
from comparison.report import Section, Target
from comparison.runs import Sample
from comparison.scenarios import Figure, Scenario

GOAL = 2
LOADS = [
    Scenario("mqtt", "MQTT QoS 0 at 10,000/s", "mqtt", shape="--rate 10k"),
    Scenario(
        "amqp",
        "synced AMQP at 5,000/s",
        "amqp",
        shape="--rate 5k",
        options="--durable --confirms --consumer-acks",
    ),
]


@contextmanager
def _working(chore: Chore, cpu: int) -> Iterator[None]:
    """Drives a chore until the end of the block, from a thread that yields to the generator."""
    stop = Event()

    def work() -> None:
        os.sched_setaffinity(0, [cpu])
        os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
        chore.work(stop)

    with ThreadPoolExecutor(1) as pool:
        worker = pool.submit(work)
        try:
            yield
        finally:
            stop.set()
        worker.result()


def _target(title: str, quiet: list[Sample], beside: list[Sample]) -> Target:
    ratio = runs.median(beside, Figure.P99) / runs.median(quiet, Figure.P99)
    return Target(
        title,
        wording.median(beside, Figure.P99),
        f"Quiet: {wording.median(quiet, Figure.P99)}",
        wording.number(ratio),
        f"≤ {GOAL}",
        verdict(ratio <= GOAL and not any(runs.values(quiet + beside, Figure.LOST))),
    )


def measure(kind: type[Chore], options: Options) -> Section:
    """Runs each live load on one broker, in turns without the chore and with it."""
    spare = options.spare_cpus()
    sharing = [] if spare else ["--no-spin"]
    quiet: dict[str, list[Sample]] = {load.title: [] for load in LOADS}
    beside: dict[str, list[Sample]] = {load.title: [] for load in LOADS}
    with options.launching() as launcher:
        broker = brokers.trifurca(launcher, options.binary)

        def take_turn(samples: dict[str, list[Sample]]) -> None:
            for load in LOADS:
                samples[load.title].append(runs.measure(options, load, broker, *sharing))

        chore, worked_s = kind(options, broker), 0.0
        for _ in range(options.repeats):
            take_turn(quiet)
            start = time.monotonic()
            with _working(chore, spare[0] if spare else options.generator_cpu):
                take_turn(beside)
            worked_s += time.monotonic() - start
    method = chore.describe(worked_s)
    if sharing:
        method += (
            " With only two CPUs, that client had what the generator, not spinning, left idle."
        )
    turns = {"quiet": quiet, f"beside {kind.title}": beside}
    rows = [
        [
            *(title, when, wording.spread(samples[title], Figure.P50)),
            *(wording.spread(samples[title], Figure.P99), wording.lost(samples[title])),
        ]
        for title in quiet
        for when, samples in turns.items()
    ]
    return Section(
        f"{method}\n\n{markdown(['Live load', 'When', 'p50', 'p99', 'Lost'], rows)}",
        [_target(f"p99 of {it} beside {kind.title}", quiet[it], beside[it]) for it in quiet],
        {when: {it: runs.raw(own[it]) for it in own} for when, own in turns.items()},
    )
