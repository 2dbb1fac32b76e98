#!/usr/bin/env python3
"""Measures Trifurca against Mosquitto and RabbitMQ, with the scenarios in scenarios.toml.

Brokers run on one CPU and the load generator on another. The exit status is 0 only if everything
was measured and met its goal.
"""

import json
import statistics
import subprocess
import sys
import time
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass

import brokers
import harness
import specialists
from brokers import Broker, NotInstalledError, RunError
from harness import HERE, Rig, positive, verdict

PEERS = {"mosquitto": specialists.mosquitto, "rabbitmq": specialists.rabbitmq}
WARMUP_S = 1
TRIAL_S = 1
RUN_MARGIN_S = 60
IDLE_SETTLE_S = 1
IDLE_S = 5
IDLE_GOAL = 0.01


@dataclass(frozen=True)
class Scenario:
    """One entry of scenarios.toml."""

    name: str
    title: str
    protocol: str
    options: list[str]
    windows: list[int]
    peer: str
    goal: float


@dataclass(frozen=True)
class Options(Rig):
    """The command line."""

    repeats: int
    duration_s: int
    only: list[str] | None


@dataclass(frozen=True)
class Entrant:
    """A broker, and the window that it is driven with."""

    broker: Broker
    window: int


@dataclass(frozen=True)
class Sample:
    """The figures of one run."""

    received_per_s: int
    p99_ms: float
    generator_busy: float
    lost: int


def measure(options: Options, scenario: Scenario, entrant: Entrant, duration_s: int) -> Sample:
    """Runs the load generator once."""
    broker = entrant.broker
    command = [
        *options.generator(scenario.protocol, broker),
        *("--window", str(entrant.window)),
        *("--warmup", f"{WARMUP_S}s", "--duration", f"{duration_s}s"),
        *scenario.options,
    ]
    try:
        run = subprocess.run(
            command, capture_output=True, text=True, timeout=duration_s + RUN_MARGIN_S, check=True
        )
    except subprocess.CalledProcessError as error:
        raise RunError(f"the run against {broker.name} failed:\n{error.stderr}") from error
    except subprocess.TimeoutExpired as error:
        raise RunError(f"the run against {broker.name} did not end") from error
    result = json.loads(run.stdout)
    if result["received_per_s"] == 0:
        raise RunError(f"{broker.name} delivered nothing in the measured time")
    sample = Sample(
        received_per_s=result["received_per_s"],
        p99_ms=result["end_to_end_latency"]["percentiles_ns"]["p99"] / 1e6,
        generator_busy=result["generator_busy_fraction"],
        lost=result["counts"]["lost"],
    )
    setup = f"{broker.name}, {broker.variant}, window {entrant.window}"
    print(f"    {duration_s} s: {sample.received_per_s:>12,}/s  {setup}", file=sys.stderr)
    return sample


def tune(options: Options, scenario: Scenario, variants: Sequence[Broker]) -> Entrant:
    """Picks the configuration and window that are fastest in a short trial, without loss."""
    entrants = [Entrant(broker, window) for broker in variants for window in scenario.windows]

    def merit(entrant: Entrant) -> tuple[bool, int]:
        sample = measure(options, scenario, entrant, TRIAL_S)
        return sample.lost == 0, sample.received_per_s

    return entrants[0] if len(entrants) == 1 else max(entrants, key=merit)


def describe(scenario: Scenario, entrant: Entrant, samples: Sequence[Sample]) -> float:
    """Prints one broker's figures, and returns its median rate."""
    rates = [sample.received_per_s for sample in samples]
    median = statistics.median(rates)
    p99_ms = statistics.median(sample.p99_ms for sample in samples)
    busy = statistics.median(sample.generator_busy for sample in samples)
    broker = entrant.broker
    print(
        f"  {broker.name:<18}{median:>12,.0f}/s  from {min(rates):,} to {max(rates):,}"
        f" (spread {(max(rates) - min(rates)) / median:.0%})\n"
        f"  {'':<18}p99 {p99_ms:.2f} ms, {sum(sample.lost for sample in samples):,} lost,"
        f" generator {busy:.0%} busy; {broker.variant}, window {entrant.window:,}\n"
        f"  {'':<18}durability: {broker.durability[scenario.protocol]}"
    )
    return median


def compare(options: Options, scenario: Scenario) -> bool:
    """Measures one scenario on fresh brokers, and returns whether it met its goal."""
    with options.launching() as launcher:
        entrants = [tune(options, scenario, [brokers.trifurca(launcher, options.binary)])]
        try:
            entrants.append(tune(options, scenario, PEERS[scenario.peer](launcher)))
        except NotInstalledError as error:
            print(f"  {scenario.peer:<18}not measured: {error}")
        samples: list[list[Sample]] = [[] for _ in entrants]
        # Taking turns spreads the machine's moods over both sides.
        for _ in range(options.repeats):
            for entrant, own in zip(entrants, samples, strict=True):
                own.append(measure(options, scenario, entrant, options.duration_s))
    medians = [describe(scenario, *side) for side in zip(entrants, samples, strict=True)]
    if len(medians) == 1:
        return False
    ratio = medians[0] / medians[1]
    is_met = ratio >= scenario.goal and not any(sample.lost for sample in samples[0])
    print(f"  ratio {ratio:.1f}; goal {scenario.goal} without loss: {verdict(is_met)}")
    return is_met


def idle(options: Options) -> bool:
    """Measures the CPU share of a broker without clients, and returns whether it met its goal."""
    with options.launching() as launcher:
        broker = brokers.trifurca(launcher, options.binary)
        time.sleep(IDLE_SETTLE_S)
        before_s = broker.cpu_time_s()
        time.sleep(IDLE_S)
        share = (broker.cpu_time_s() - before_s) / IDLE_S
    is_met = share < IDLE_GOAL
    print(f"  {share:.1%} of a core in {IDLE_S} s; goal under {IDLE_GOAL:.0%}: {verdict(is_met)}")
    return is_met


def read_scenarios() -> list[Scenario]:
    """Reads scenarios.toml."""
    entries = tomllib.loads((HERE / "scenarios.toml").read_text())["scenario"]
    return [Scenario(**entry) for entry in entries]


def parse_options(description: str | None, names: list[str]) -> Options:
    """Reads and checks the command line."""
    parser = harness.parser(description)
    add = parser.add_argument
    add("--repeats", type=positive, default=5, help="runs per broker and scenario")
    add("--duration-s", type=positive, default=5, help="measured seconds per run")
    add("--only", action="append", choices=names, help="may be repeated")
    return Options(**vars(harness.parse(parser)))


def main() -> bool:
    """Runs everything, and returns whether it met its goals."""
    scenarios = read_scenarios()
    options = parse_options(__doc__, [*(scenario.name for scenario in scenarios), "idle"])
    print(
        f"{options.describe()}\n"
        f"Deliveries a second: the median of {options.repeats} runs of {options.duration_s} s."
    )
    outcomes = []
    for scenario in [*scenarios, None]:
        name, title = (scenario.name, scenario.title) if scenario else ("idle", "Trifurca, idle")
        if options.only and name not in options.only:
            continue
        print(f"\n{title}", flush=True)
        try:
            outcomes.append(compare(options, scenario) if scenario else idle(options))
        except RunError as error:
            print(f"  not measured: {error}")
            outcomes.append(False)
    return all(outcomes)


if __name__ == "__main__":
    harness.run(main)
