#!/usr/bin/env python3
"""Measures Trifurca against the specialists that are installed, and writes one report.

Brokers run on one CPU and the load generator on another. The exit status is 0 only if everything
was measured and met its goal.
"""

import shlex
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import harness
from brokers import NotInstalledError, RunError
from comparison import (
    chores,
    contest,
    crossing,
    floors,
    idle,
    interference,
    report,
    saturation,
    scenarios,
    sweep,
    wording,
)
from comparison.options import Options, pace_parser
from comparison.report import Section, Target
from comparison.sides import PEERS
from harness import HERE, positive


class Part(NamedTuple):
    """What makes one section of the report."""

    title: str
    measure: Callable[[Options], Section]


def beside(chore: type[chores.Chore]) -> Part:
    """Returns the part that holds live traffic against a chore."""
    return Part(f"Live traffic beside {chore.title}", partial(interference.measure, chore))


def all_parts() -> dict[str, Part]:
    """Returns the scenarios and the other parts, in the report's order."""
    return {
        **{
            it.name: Part(it.title, partial(contest.measure, it))
            for it in scenarios.read().values()
        },
        "saturation": Part("Latency against offered load", saturation.measure),
        "disk": Part("The bare disk", floors.measure),
        "idle": Part("An idle broker", idle.measure),
        "crossing": Part("Crossing shards", crossing.measure),
        "sweep": Part("More shards", sweep.measure),
        "scrape": beside(chores.Scrape),
        "compaction": beside(chores.Compaction),
        "catch-up": beside(chores.CatchUp),
    }


def parse_options(names: Sequence[str]) -> Options:
    """Reads and checks the command line."""
    parser = pace_parser(__doc__, names)
    add = parser.add_argument
    add("--report", type=Path, default=HERE / "results", metavar="DIR", help="where it goes")
    add("--without", nargs="+", default=[], choices=PEERS, metavar="PEER", help="%(choices)s")
    add("--shards", type=positive, default=8, metavar="N", help="the most in the sweep")
    add("--listen", metavar="HOST", help="an IPv4 address of this host, for the sweep's brokers")
    add("--generator-command", type=shlex.split, metavar="TEXT", help="the sweep's `trifurca`")
    add("--catch-up-mib", type=positive, default=10240, metavar="N", help="the stream that is read")
    add("--compaction-mib", type=positive, default=256, metavar="N", help="the compacted stream")
    options = Options(**vars(harness.parse(parser)))
    if options.generator_command and not options.listen:
        parser.error("--generator-command needs --listen, where that generator reaches this host")
    try:
        options.report.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"cannot make the report's directory: {error}")
    return options


def measure(part: Part, options: Options) -> Section:
    """Runs a part. One that fails says so in the report, and the others go on."""
    try:
        return part.measure(options)
    except (NotInstalledError, RunError, OSError) as error:
        print(f"  {error}", file=sys.stderr)
        return Section(f"Not measured: {wording.reason(error)}", [Target(part.title)])


def main() -> bool:
    """Runs the chosen parts, and returns whether they met their goals."""
    parts = all_parts()
    options = parse_options(list(parts))
    print(options.describe())
    outcomes = []
    for name in dict.fromkeys(options.only or parts):
        part = parts[name]
        print(f"\n### {part.title}\n", flush=True)
        start, settings, stolen_s = time.monotonic(), report.settings(options), report.stolen_s()
        section = measure(part, options)
        settings += f"; steal {(report.stolen_s() - stolen_s) / (time.monotonic() - start):.0%}"
        report.save(options.report, name, part.title, settings, section)
        report.render(options.report, list(parts))
        outcomes.append(section.is_met())
        print(report.targets_table(section.targets) if section.targets else section.text)
        print(f"\n`{name}` took {time.monotonic() - start:.0f} s.", flush=True)
    print(f"\nThe report is {options.report / report.PAGE}.")
    return all(outcomes)


if __name__ == "__main__":
    harness.run(main)
