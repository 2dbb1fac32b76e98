"""Publish throughput with no other filters, with a crowd of them, and while they change."""

import statistics
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import replace

from brokers import Broker, NotInstalledError, RunError
from harness import Outcome
from streaming.common import MIB, note
from tables import markdown

from . import filters
from .common import Options, Starter, starters
from .loads import PAYLOAD_BYTES, Sample, many_topics, one_topic

GOAL = 0.7
CHANGES_GOAL = 0.9
"""The share of the asked-for changes that a run must have had to count."""
BARE, CROWDED, CHANGING = "None", "Installed", "Installed and changing"


Samples = dict[tuple[int, str], list[Sample]]
"""By the number of topics, and the state of the other filters."""


def _sample(options: Options, start: Starter) -> tuple[Broker, Samples, str]:
    """Runs two of a broker, one bare and one crowded, which take turns under the load."""
    samples: Samples = defaultdict(list)
    with ExitStack() as stack, options.launching() as first, options.launching() as second:
        bare, crowded = start(first), start(second)
        crowd = filters.Crowd(options, crowded, stack)
        cost = (
            f"{crowded.name} took the filters in {crowd.install_s:.1f} s, and then had"
            f" {crowded.resident_bytes() / MIB:,.0f} MiB resident."
        )
        note(cost)
        for _ in range(options.repeats):
            for topics, load in [(1, one_topic), (options.topics, many_topics)]:
                turn = {BARE: load(options, bare)}
                turn[CROWDED] = load(options, crowded)
                with filters.changing(options, crowded) as changes_per_s:
                    sample = load(options, crowded)
                turn[CHANGING] = replace(sample, changes_per_s=changes_per_s.result())
                for state, sample in turn.items():
                    samples[topics, state].append(sample)
                rates = ", ".join(f"{it.received_per_s:,}/s" for it in turn.values())
                note(f"{bare.name}, {topics:,} topics: {rates}")
        crowd.verify()
    return bare, samples, cost


def _median_rate(samples: list[Sample]) -> float:
    return statistics.median(it.received_per_s for it in samples)


def _share(samples: Samples, topics: int, state: str) -> float:
    return _median_rate(samples[topics, state]) / _median_rate(samples[topics, BARE])


def _rows(broker: Broker, samples: Samples) -> list[list[str]]:
    rows = []
    for (topics, state), runs in samples.items():
        rates = [it.received_per_s for it in runs]
        rows.append(
            [
                *(broker.name, f"{topics:,}", state, f"{_median_rate(runs):,.0f}"),
                f"{_share(samples, topics, state):.0%}",
                f"{min(rates):,} to {max(rates):,}",
                f"{statistics.median(it.changes_per_s for it in runs):,.0f}",
                f"{statistics.median(it.generator_busy for it in runs):.0%}",
            ]
        )
    return rows


def _goals(options: Options, samples: Samples) -> dict[str, bool]:
    goals = {}
    for topics, state in samples:
        if state != BARE:
            load = "One topic" if topics == 1 else f"{topics:,} topics"
            goal = f"{load}, filters {state.lower()}: at least {GOAL:.0%} of the rate with none"
            goals[goal] = _share(samples, topics, state) >= GOAL
    slowest = min(it.changes_per_s for key in samples if key[1] == CHANGING for it in samples[key])
    goals["The changes kept their rate"] = slowest >= CHANGES_GOAL * options.changes_per_s
    return goals


def measure(options: Options) -> Outcome:
    """Measures each broker against itself."""
    rows, costs, goals = [], [], {}
    for name, start in starters(options).items():
        try:
            broker, samples, cost = _sample(options, start)
        except (NotInstalledError, RunError, OSError) as error:
            goals[f"{name} measured ({error})"] = False
            continue
        rows += _rows(broker, samples)
        costs.append(cost)
        if name == "Trifurca":
            goals |= _goals(options, samples)
    method = (
        f"One publisher to one subscriber at QoS 0 without loss, {PAYLOAD_BYTES} bytes,"
        f" {options.window:,} in flight: the median of {options.repeats} runs of"
        f" {options.duration_s} s. Other sessions hold {options.filters:,} filters,"
        f" {filters.SESSION_FILTERS:,} each. {filters.describe()}"
        f" A change is a SUBSCRIBE or an UNSUBSCRIBE of the same mix, {options.changes_per_s:,}"
        " a second."
    )
    heading = ["Broker", "Topics", "Other filters", "Deliveries/s", "Share", "Range"]
    heading += ["Changes/s", "Generator busy"]
    return Outcome("\n\n".join([method, markdown(heading, rows), " ".join(costs)]), goals)
