"""Holds a scenario's figures against its goals."""

from collections.abc import Sequence
from dataclasses import replace

from harness import verdict

from comparison import runs
from comparison.report import Target
from comparison.scenarios import Figure, Goal, Role, Scenario
from comparison.sides import Side
from comparison.wording import NOT_MEASURED, number, quantity

SUFFIXES = {Figure.P50: ": p50", Figure.P99: ": p99"}


def judge(scenario: Scenario, goal: Goal, sides: Sequence[Side]) -> Target:
    """Compares medians. A run of Trifurca's that fails or loses a message misses every goal."""
    figure, is_rate = goal.figure, goal.figure is Figure.RATE
    [ours] = [side for side in sides if side.role is Role.OURS]
    bound = f"{'≥' if is_rate else '≤'} {goal.ratio:.3g}"
    if goal.or_rate_per_s:
        bound += f", or {quantity(goal.or_rate_per_s, figure)}"
    target = Target(scenario.title + SUFFIXES.get(figure, ""), goal=bound)
    if not runs.values(ours.samples, figure):
        return replace(target, ours="failed", result=verdict(False))

    value, lost = runs.median(ours.samples, figure), sum(runs.values(ours.samples, Figure.LOST))
    others = [side for side in sides if side.role is goal.against]
    measured = {
        side.label: runs.median(side.samples, figure)
        for side in others
        if runs.values(side.samples, figure)
    }
    against, is_met = [], None
    if measured:
        label = (max if is_rate else min)(measured, key=measured.__getitem__)
        ratio = value / measured[label]
        is_met = ratio >= goal.ratio if is_rate else ratio <= goal.ratio
        against.append(f"{label}: {quantity(measured[label], figure)}")
        target = replace(target, ratio=number(ratio))
    against += [f"{side.label}: {NOT_MEASURED}" for side in others if side.label not in measured]
    if goal.or_rate_per_s and value >= goal.or_rate_per_s:
        is_met = True
    if lost:
        is_met = False
    return replace(
        target,
        ours=quantity(value, figure) + (f", {lost:,.0f} lost" if lost else ""),
        against="; ".join(against),
        result=NOT_MEASURED if is_met is None else verdict(is_met),
    )
