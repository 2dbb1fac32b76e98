"""One run of the load generator, and what it has cost the broker."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import generator
from brokers import Broker, RunError
from generator import Result

from comparison.options import Pace
from comparison.scenarios import Figure, Scenario

RUN_MARGIN_S = 60


@dataclass(frozen=True)
class Sample:
    """The figures of one run. One of a bare disk has only a rate."""

    figures: Mapping[Figure, float]
    result: Result | None = None


def timing(pace: Pace, scenario: Scenario) -> list[str]:
    """Returns the generator's options for the length of a run."""
    # A journal that has rested gives up its spare segments, and needs time to recycle again.
    warmup_s = pace.warmup_s * (2 if scenario.durable else 1)
    return [f"--warmup={warmup_s * 1000:.0f}ms", f"--duration={pace.duration_s * 1000:.0f}ms"]


def measure(pace: Pace, scenario: Scenario, broker: Broker, *arguments: str) -> Sample:
    """Runs the generator on this host."""
    command = [*pace.generator(scenario.scheme(), broker), *arguments]
    return measure_with(command, pace, scenario, broker)


def measure_with(command: Sequence[str], pace: Pace, scenario: Scenario, broker: Broker) -> Sample:
    """Runs the generator that `command` starts."""
    command = [*command, *scenario.arguments(), *timing(pace, scenario)]
    cpu_s, written_bytes = broker.cpu_time_s(), broker.written_bytes()
    result = generator.run(command, 2 * pace.warmup_s + pace.duration_s + RUN_MARGIN_S)
    cpu_s, written_bytes = broker.cpu_time_s() - cpu_s, broker.written_bytes() - written_bytes
    rate_per_s = {"published": result.published_per_s, "received": result.received_per_s}
    if rate_per_s[scenario.rate_of] == 0:
        raise RunError(f"nothing was {scenario.rate_of} in the measured time")
    # The broker's counters and the generator's counts both cover the warm-up.
    figures = {
        Figure.RATE: rate_per_s[scenario.rate_of],
        Figure.CPU: cpu_s * 1e6 / result.counts[scenario.rate_of],
        Figure.BUSY: result.busy,
        Figure.LOST: result.counts["lost"],
    }
    if latency_ms := result.delivery_ms or result.acknowledgement_ms:
        figures |= {Figure.P50: latency_ms["p50"] * 1000, Figure.P99: latency_ms["p99"] * 1000}
    if scenario.durable:
        figures[Figure.WRITTEN] = written_bytes / (result.counts["published"] * scenario.size)
    return Sample(figures, result)


def values(samples: Sequence[Sample], figure: Figure) -> list[float]:
    """Returns a figure of each run that has it."""
    return [sample.figures[figure] for sample in samples if figure in sample.figures]


def median(samples: Sequence[Sample], figure: Figure) -> float:
    """Returns the middle one of those."""
    return statistics.median(values(samples, figure))


def raw(samples: Sequence[Sample]) -> list[dict[str, object]]:
    """Returns the runs for a JSON file: all but their histograms, which are large."""
    runs: list[dict[str, object]] = []
    for sample in samples:
        runs.append({str(figure): round(it, 5) for figure, it in sample.figures.items()})
        if result := sample.result:
            runs[-1]["counts"] = result.counts
            runs[-1]["delivery_ms"] = result.delivery_ms
            runs[-1]["acknowledgement_ms"] = result.acknowledgement_ms
    return runs
