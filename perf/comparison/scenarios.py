"""The scenario files, whose keys docs/bench.md lists."""

import shlex
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from harness import HERE


class Figure(StrEnum):
    """Something that a run measures."""

    RATE = "rate_per_s"
    P50 = "p50_us"
    P99 = "p99_us"
    CPU = "cpu_us"
    WRITTEN = "written_per_byte"
    BUSY = "generator_busy"
    LOST = "lost"


class Role(StrEnum):
    """Why a side takes part."""

    OURS = "ours"
    SLEEPING = "ours-without-spinning"
    PEER = "peer"
    FLOOR = "floor"
    REFERENCE = "reference"


class Floor(StrEnum):
    """What the host does with no broker in the way."""

    ECHO = "echo"
    SYNC = "sync"
    SEQUENTIAL = "sequential"


@dataclass(frozen=True)
class Goal:
    """A bound on the ratio of Trifurca's figure to the best of the sides in one role."""

    ratio: float
    """The least for a rate, and the most for a latency."""
    figure: Figure
    against: Role
    or_rate_per_s: int | None = None
    """A rate that meets the goal whatever the ratio."""


@dataclass(frozen=True)
class Scenario:
    """A load, who gets it, and what is expected of Trifurca."""

    name: str
    title: str
    protocol: str
    size: int = 64
    shape: str = ""
    """The generator's options that hold for every protocol, and so for the bare echo server."""
    options: str = ""
    tls: bool = False
    durable: bool = False
    stream: bool = False
    rate_of: str = "received"
    peers: Sequence[str] = ()
    without_spinning: bool = False
    floor: Floor | None = None
    commit_bytes: int = 0
    commit_messages: int = 0
    reference: str | None = None
    goals: Sequence[Goal] = ()

    def scheme(self) -> str:
        """Returns the scheme of the generator's URL."""
        return self.protocol + "s" * self.tls

    def arguments(self) -> list[str]:
        """Returns the generator's options."""
        return ["--size", str(self.size), *shlex.split(self.shape), *shlex.split(self.options)]


def _goal(figure: str = Figure.RATE, against: str = Role.PEER, **bounds: Any) -> Goal:
    return Goal(figure=Figure(figure), against=Role(against), **bounds)


def _scenario(goals: list[dict[str, Any]], floor: str | None = None, **keys: Any) -> Scenario:
    return Scenario(
        goals=[_goal(**it) for it in goals], floor=Floor(floor) if floor else None, **keys
    )


def read() -> dict[str, Scenario]:
    """Reads every file, in the order of their names."""
    return {
        name: _scenario(name=name, **keys)
        for path in sorted((HERE / "scenarios").glob("*.toml"))
        for name, keys in tomllib.loads(path.read_text()).items()
    }
