"""The command line of the scripts that run scenarios."""

import argparse
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import harness
from harness import Rig, positive


@dataclass(frozen=True)
class Pace(Rig):
    """The options that say what runs, how often and how long."""

    only: list[str] | None
    repeats: int
    duration_s: float
    warmup_s: float


@dataclass(frozen=True)
class Options(Pace):
    """The command line of peers.py."""

    report: Path
    without: list[str]
    shards: int
    listen: str | None
    generator_command: list[str] | None
    catch_up_mib: int
    compaction_mib: int

    def spare_cpus(self) -> list[int]:
        """Returns the CPUs that are neither the broker's nor the generator's."""
        return sorted(os.sched_getaffinity(0) - {self.broker_cpu, self.generator_cpu})


def seconds(text: str) -> float:
    """Reads an option that is a time."""
    if not 0.01 <= float(text) <= 3600:
        raise argparse.ArgumentTypeError("must be from 0.01 to 3600")
    return float(text)


def pace_parser(description: str | None, names: Sequence[str]) -> argparse.ArgumentParser:
    """Returns a parser with the options of a `Pace`."""
    parser = harness.parser(description)
    add = parser.add_argument
    add("--only", action="extend", nargs="+", choices=names, metavar="NAME", help="%(choices)s")
    add("--repeats", type=positive, default=5, help="runs per broker and scenario")
    add("--duration-s", type=seconds, default=5, help="measured seconds per run")
    add("--warmup-s", type=seconds, default=0.5, help="before each run; twice that if durable")
    return parser
