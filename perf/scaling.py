#!/usr/bin/env python3
"""Measures whether cost grows faster than the work, and prints Markdown tables.

Each case runs on a fresh broker with one shard, at a usual size and at ten times that. Its cost is
the broker's CPU time for each unit of work, so other load on the machine matters little. A cost
that grows with the square of the size has a ratio near 10. The exit status is 0 only if no ratio is
over 2.5, which leaves room for trees that grow deeper and for tables that outgrow the CPU's caches.
"""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

import harness
import tables
from growth import catalog, consuming, messages, routing, streams
from growth.trial import Case, Cost, Trial
from harness import Outcome, Rig

FACTOR = 10
GOAL = 2.5
PARTS = {
    "Messages": messages.CASES,
    "Routing": routing.CASES,
    "Consumers": consuming.CASES,
    "Streams and groups": streams.CASES,
    "The catalog": catalog.CASES,
}
HEADING = ["How many", "Usual", "µs each", "At ten times", "Ratio", "", "All of those, ms"]


@dataclass(frozen=True)
class Options(Rig):
    """The command line."""

    only: Sequence[str] | None
    repeats: int


def parse_options() -> Options:
    """Reads the command line, and raises the limit on open files."""
    parser = harness.parser(__doc__)
    names = [case.work.__name__ for cases in PARTS.values() for case in cases]
    parser.add_argument("--only", nargs="+", choices=names, help="the cases to run")
    parser.add_argument(
        "--repeats", type=harness.positive, default=3, metavar="N", help="runs at each size"
    )
    harness.allow_files(parser)
    return Options(**vars(harness.parse(parser)))


def least_costs(options: Options, case: Case, size: int) -> dict[str, Cost]:
    """Returns the best of several runs, since whatever disturbs one only adds to it."""
    runs = []
    for _ in range(options.repeats):
        with options.launching() as launcher, ExitStack() as clients:
            trial = Trial(launcher, options.binary, clients)
            case.work(trial, size)
            runs.append(trial.costs)
    return {title: min(run[title] for run in runs) for title in runs[0]}


def measure(options: Options, cases: Sequence[Case]) -> Outcome:
    """Runs some cases at both sizes."""
    rows, ratios = [], []
    for case in cases:
        usual, large = (least_costs(options, case, case.usual * it) for it in (1, FACTOR))
        for title in usual:
            before_us, after_us = usual[title].unit_us, large[title].unit_us
            ratios.append(ratio := after_us / before_us)
            figures = [f"{case.usual:,}", f"{before_us:,.2f}", f"{after_us:,.2f}", f"{ratio:.1f}"]
            total_ms = f"{large[title].cpu_s * 1000:,.0f}"
            rows.append([title, *figures, harness.verdict(ratio <= GOAL), total_ms])
    return Outcome(tables.markdown(HEADING, rows), {f"No ratio over {GOAL}": max(ratios) <= GOAL})


def main() -> bool:
    """Runs everything, and returns whether it met its goal."""
    options = parse_options()
    os.sched_setaffinity(0, {options.generator_cpu})
    print(f"{options.describe()}\nThe broker's CPU time: the least of {options.repeats} runs.")
    is_good = True
    for title, cases in PARTS.items():
        if chosen := [it for it in cases if not options.only or it.work.__name__ in options.only]:
            is_good &= harness.report(title, partial(measure, options, chosen))
    return is_good


if __name__ == "__main__":
    harness.run(main)
