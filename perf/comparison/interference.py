"""The latency of live traffic, alone and while the broker does a chore."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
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
from comparison.traffic import Imitator, Traffic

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
def _working(job: Callable[[Event], None], cpu: int) -> Iterator[None]:
    """Drives a job until the end of the block, from a thread that yields to the generator."""
    stop = Event()

    def work() -> None:
        os.sched_setaffinity(0, [cpu])
        os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
        job(stop)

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
    """Runs each live load on one broker, in turns alone, with the chore, and with its imitation."""
    spare = options.spare_cpus()
    sharing = [] if spare else ["--no-spin"]
    quiet: dict[str, list[Sample]] = {load.title: [] for load in LOADS}
    beside: dict[str, list[Sample]] = {load.title: [] for load in LOADS}
    bare: dict[str, list[Sample]] = {load.title: [] for load in LOADS}
    cpu = spare[0] if spare else options.generator_cpu
    with options.launching() as launcher:
        broker = brokers.trifurca(launcher, options.binary)

        def take_turn(samples: dict[str, list[Sample]]) -> None:
            for load in LOADS:
                samples[load.title].append(runs.measure(options, load, broker, *sharing))

        chore, total = kind(options, broker), Traffic()
        imitator = Imitator(launcher.directory) if kind.uses_disk else None
        for _ in range(options.repeats):
            start = Traffic.of(broker)
            take_turn(quiet)
            middle = Traffic.of(broker)
            with _working(chore.work, cpu):
                take_turn(beside)
            # Less what the live loads write by themselves.
            spell = Traffic.of(broker) - middle - replace(middle - start, time_s=0)
            total += spell
            if imitator:
                with _working(partial(imitator.work, spell), cpu):
                    take_turn(bare)
    method = chore.describe(total.time_s)
    if sharing:
        method += (
            " With only two CPUs, that client had what the generator, not spinning, left idle."
        )
    turns = {"quiet": quiet, f"beside {kind.title}": beside}
    if imitator:
        turns["beside bare disk traffic"] = bare
        method += (
            f" The work took {total}. In the client's place, a thread that has nothing to do with"
            f" the broker then imitated that, with {imitator.done}."
        )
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
