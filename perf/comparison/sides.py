"""Who takes part in a scenario, each ready to be measured: started, tuned and run in."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

import brokers
import certificate
import specialists
from brokers import LOOPBACK, Broker, Launcher, NotInstalledError, RunError
from certificate import Certificate

import api
from comparison import runs, scenarios, wording
from comparison.disk import Disk
from comparison.options import Options, Pace
from comparison.runs import Sample
from comparison.scenarios import Figure, Floor, Role, Scenario

PEERS: dict[str, tuple[str, Callable[[Launcher, Certificate | None], list[Broker]]]] = {
    "mosquitto": ("Mosquitto", specialists.mosquitto),
    "flashmq": ("FlashMQ", specialists.flashmq),
    "nats": ("NATS", specialists.nats),
    "rabbitmq": ("RabbitMQ", specialists.rabbitmq),
    "kafka": ("Kafka", partial(specialists.kafka, syncs=False)),
    "kafka-synced": ("Kafka, synced", partial(specialists.kafka, syncs=True)),
}
NO_SPIN = ("--spin-us", "0")
STREAM_ID = "perf"

TRIAL_SHARE = 0.25
"""A trial's length, as a share of a run's."""
RUN_IN_SHARE = 0.5
RUN_IN_ROUNDS = 16
STEADY_GROWTH = 0.25
"""A broker reclaims steadily once its files grow by at most this share of what it is sent."""


@dataclass
class Side:
    """A row of a scenario's table."""

    role: Role
    label: str
    run: Callable[[Pace, Scenario], Sample] | None = None
    """None if it is absent or has failed, and then `remark` says why."""
    broker: Broker | None = None
    durability: str = ""
    remark: str = ""
    samples: list[Sample] = field(default_factory=list)

    def take_turn(self, pace: Pace, scenario: Scenario) -> None:
        """Adds a sample. A side that fails is out, and its earlier samples with it."""
        if self.run is None:
            return
        try:
            self.samples.append(self.run(pace, scenario))
        except (RunError, OSError) as error:
            self.give_up(error)
        else:
            rate = wording.median(self.samples[-1:], Figure.RATE)
            print(f"  {rate:>14}  {self.label}", file=sys.stderr)

    def give_up(self, error: Exception) -> None:
        """Takes it out of the scenario."""
        print(f"  {self.label}: {error}", file=sys.stderr)
        self.run, self.remark, self.samples = None, wording.reason(error), []


@dataclass(frozen=True)
class _Entry:
    """Prepares the sides of one scenario, each with a launcher of its own."""

    options: Options
    scenario: Scenario
    stack: ExitStack
    tls: Certificate | None

    def ours(self, side: Side) -> None:
        flags = [*NO_SPIN] if side.role is Role.SLEEPING else []
        if self.tls:
            flags += ["--tls-cert", str(self.tls.cert), "--tls-key", str(self.tls.key)]
        broker = brokers.trifurca(self._launcher(), self.options.binary, *flags)
        if self.scenario.stream:
            name, topic = f"bench.{STREAM_ID}.0", f"bench/{STREAM_ID}/0"
            api.create(broker, "stream", name, topic, retention_bytes=specialists.RETENTION_BYTES)
        self._enter(side, broker)

    def peer(self, key: str, side: Side) -> None:
        if key in self.options.without:
            raise NotInstalledError("it was left out")
        broker = self._best(PEERS[key][1](self._launcher(), self.tls))
        side.label = broker.name + ", synced" * key.endswith("synced")
        self._enter(side, broker)

    def reference(self, name: str, side: Side) -> None:
        other = scenarios.read()[name]
        replace(self, scenario=other).ours(side)
        run = side.run
        assert run
        side.run = lambda pace, _: run(pace, other)

    def echo(self, flags: Sequence[str], side: Side) -> None:
        launcher, [port] = self._launcher(), brokers.free_ports(1)
        command = [str(self.options.binary), "bench", "echo", "--listen", f"{LOOPBACK}:{port}"]
        command += ["--cpus", brokers.cpu_list(launcher.cpus), *flags]
        side.broker = relay = Broker(
            side.label, "", launcher.serve("echo", command, port), port, {}
        )
        side.run = lambda pace, it: runs.measure(
            pace, replace(it, protocol="echo", options=""), relay
        )

    def disk(self, side: Side) -> None:
        disk = Disk(self._launcher())

        def run(pace: Pace, it: Scenario) -> Sample:
            if it.floor is Floor.SYNC:
                rate = disk.commits_per_s(it.commit_bytes, pace.duration_s) * it.commit_messages
            else:
                rate = disk.sequential_bytes_per_s(pace.duration_s) / it.size
            return Sample({Figure.RATE: rate})

        side.run = run

    def _launcher(self) -> Launcher:
        return self.stack.enter_context(self.options.launching())

    def _measure(self, broker: Broker, pace: Pace, scenario: Scenario) -> Sample:
        arguments = ["--id", STREAM_ID] if scenario.stream else []
        if self.tls:
            arguments += ["--ca-file", str(self.tls.cert)]
        sample = runs.measure(pace, scenario, broker, *arguments)
        if scenario.durable:
            # What one side leaves in the page cache must not be written in the next one's turn.
            os.sync()
        return sample

    def _enter(self, side: Side, broker: Broker) -> None:
        side.broker, side.remark, side.durability = broker, broker.variant, "none"
        side.run = partial(self._measure, broker)
        if self.scenario.durable:
            side.durability = broker.durability[self.scenario.protocol]
            if broker.data_dir and not self._run_in(broker):
                side.remark += "; its files were still growing"

    def _best(self, variants: Sequence[Broker]) -> Broker:
        """Picks the configuration that does best in a short trial."""
        if len(variants) == 1:
            return variants[0]
        trial, figure = shortened(self.options, TRIAL_SHARE), self.scenario.goals[0].figure
        pick = max if figure is Figure.RATE else min
        return pick(
            variants, key=lambda it: self._measure(it, trial, self.scenario).figures[figure]
        )

    def _run_in(self, broker: Broker) -> bool:
        """Drives a broker until it reclaims space steadily, and returns whether it came to that."""
        pace = replace(shortened(self.options, RUN_IN_SHARE), warmup_s=0)
        for _ in range(RUN_IN_ROUNDS):
            held_bytes = broker.disk_bytes()
            result = self._measure(broker, pace, self.scenario).result
            assert result
            published_bytes = result.counts["published"] * self.scenario.size
            if broker.disk_bytes() - held_bytes <= STEADY_GROWTH * published_bytes:
                return True
        return False

    def cast(self) -> Iterator[tuple[Side, Callable[[Side], None]]]:
        """Gives each side, and what prepares it."""
        scenario = self.scenario
        yield Side(Role.OURS, "Trifurca"), self.ours
        if scenario.without_spinning:
            yield Side(Role.SLEEPING, "Trifurca, not spinning"), self.ours
        for key in scenario.peers:
            yield Side(Role.PEER, PEERS[key][0]), partial(self.peer, key)
        if name := scenario.reference:
            yield Side(Role.REFERENCE, f"Trifurca in `{name}`"), partial(self.reference, name)
        match scenario.floor:
            case Floor.ECHO:
                yield Side(Role.FLOOR, "Bare echo"), partial(self.echo, ())
                if any(goal.figure is not Figure.RATE for goal in scenario.goals):
                    yield Side(Role.FLOOR, "Bare echo, not spinning"), partial(self.echo, NO_SPIN)
            case Floor.SYNC:
                commit = f"{scenario.commit_messages:,} messages in {scenario.commit_bytes:,} bytes"
                yield Side(Role.FLOOR, "Bare write and sync", remark=commit), self.disk
            case Floor.SEQUENTIAL:
                yield Side(Role.FLOOR, "Bare sequential writes"), self.disk


def shortened(pace: Pace, share: float) -> Pace:
    """Returns the pace of a run that takes a share of the time."""
    return replace(pace, duration_s=pace.duration_s * share, warmup_s=pace.warmup_s * share)


@contextmanager
def entering(options: Options, scenario: Scenario) -> Iterator[list[Side]]:
    """Gives a scenario's sides, Trifurca first. Each broker is fresh, and goes with the block."""
    with ExitStack() as stack:
        tls = None
        if scenario.tls:
            tls = certificate.issue(stack.enter_context(options.launching()).directory)
        sides = []
        for side, prepare in _Entry(options, scenario, stack, tls).cast():
            try:
                prepare(side)
            except (NotInstalledError, RunError, OSError) as error:
                side.give_up(error)
            sides.append(side)
        yield sides
