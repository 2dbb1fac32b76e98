"""Figures side by side, in Markdown."""

from collections.abc import Sequence
from dataclasses import dataclass

from brokers import Broker


@dataclass(frozen=True)
class Figure:
    """One cell of a table."""

    title: str
    value: float
    style: str = "{:,.0f}"
    has_ratio: bool = True

    def __str__(self) -> str:
        return self.style.format(self.value)


@dataclass(frozen=True)
class Column:
    """What one broker did in one scenario."""

    broker: Broker
    figures: list[Figure]
    goals: dict[str, bool]


def markdown(heading: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Returns a table."""
    return "\n".join(f"| {' | '.join(row)} |" for row in [heading, ["---"] * len(heading), *rows])


def table(columns: Sequence[Column], absent: str | None = None) -> str:
    """Returns Trifurca's figures, with the peer's and the ratios or the name of an `absent` one."""
    has_peer = len(columns) > 1
    heading = ["", *(column.broker.name for column in columns)] + ["Ratio"] * has_peer
    rows = []
    for figures in zip(*(column.figures for column in columns), strict=True):
        ours, theirs = figures[0], figures[-1]
        ratio = f"{ours.value / theirs.value:.3g}" if ours.has_ratio and theirs.value else ""
        rows.append([ours.title, *map(str, figures)] + [ratio] * has_peer)
    rows.append(["Durability", *(it.broker.durability["amqp"] for it in columns)] + [""] * has_peer)
    if absent:
        return markdown([*heading, absent], [[*row, "not measured"] for row in rows])
    return markdown(heading, rows)
