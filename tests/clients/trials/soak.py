"""One broker under light, mixed traffic and churn for a long time, with idle gaps and freezes.

Each cycle is a busy stretch, in which the broker is stopped and continued a few times and the
steady clients lose their connections, then an audit, an idle gap and a sample of the gauges.
"""

import random
import signal
import time
from dataclasses import dataclass

from broker import PATIENCE_S
from http_client import exchange

from .actor import Actor
from .churn import WEIGHTS, Churn, Visit
from .gauges import Sample, Trend
from .subject import on_trial
from .traffic import Traffic

SHARDS = 3
VISITORS = 2

LONG_FREEZE_S = 12
"""Longer than a handshake or an API call may take, and than the broker waits for a shard."""


@dataclass(frozen=True)
class Plan:
    busy_s: float = 45
    idle_s: float = 12
    freezes_s: tuple = (0.01, 0.1, 0.5, 1, 1, 3, LONG_FREEZE_S)
    """Each cycle has two of these."""
    message_interval_s: float = 0.05
    """For each of the seven sources."""
    visit_interval_s: float = 0.2
    """For each visitor."""
    warming_visits: int = 120
    """Of fresh topics. A cache of routes grows in steps of up to 5 MiB, and 80 fill all three."""


class Soak:
    def __init__(self, broker, traffic, plan, seed):
        self.broker, self.traffic, self.plan = broker, traffic, plan
        self.random = random.Random(seed)
        self.freezes, self.interruptions, self.slowest_probe_s = [], 0, 0.0
        self.excused_until = 0.0
        self.churns = [
            Churn(broker, f"{seed} {index}", plan.visit_interval_s, self.is_excused)
            for index in range(VISITORS)
        ]
        traffic.pace.interval_s, traffic.pace.large_share = plan.message_interval_s, 0.005

    def is_excused(self, began_at):
        """A visitor may run into the broker's time limits during a freeze of seconds."""
        return began_at < self.excused_until

    def cycle(self):
        steady = self.traffic.actors
        visitors = [Actor("a visitor", churn, self.traffic.doors) for churn in self.churns]
        self.traffic.actors = steady + visitors
        self.traffic.set_publishing(True)
        try:
            for freeze_s in self.random.sample(self.plan.freezes_s, 2):
                self.watch(self.plan.busy_s / 3, steady)
                self.freeze(freeze_s)
                self.traffic.wait_for_all()
            self.watch(self.plan.busy_s / 3, steady)
        finally:
            self.traffic.dismiss(visitors)
        self.traffic.settle()
        self.traffic.inspect()
        self.traffic.judge()
        self.traffic.actors = steady
        # The others stay connected and silent, but a Kafka consumer would keep the shards awake.
        self.traffic.readers["group"].is_awake = False
        time.sleep(self.plan.idle_s)
        self.broker.check()
        sample = Sample.of(self.broker)
        self.probe()
        self.traffic.readers["group"].is_awake = True
        return sample

    def watch(self, duration_s, steady):
        deadline = time.monotonic() + duration_s
        while (left_s := deadline - time.monotonic()) > 0:
            time.sleep(min(1, left_s))
            self.probe()
            if self.random.random() < 0.5:
                self.random.choice(steady).interrupt()
                self.interruptions += 1
            for actor in self.traffic.actors:
                actor.check()

    def probe(self):
        """`/healthz` is answered once every shard has, and refused after 10 s."""
        began_at = time.monotonic()
        answer = exchange(self.broker, "GET", "/healthz")
        assert answer.status == 200, f"a shard has stalled: {answer.body}"
        self.slowest_probe_s = max(self.slowest_probe_s, time.monotonic() - began_at)

    def freeze(self, duration_s):
        if duration_s > 1:
            self.excused_until = time.monotonic() + duration_s
        self.broker.process.send_signal(signal.SIGSTOP)
        try:
            time.sleep(duration_s)
        finally:
            self.broker.process.send_signal(signal.SIGCONT)
        self.freezes.append(duration_s)
        self.probe()

    def has_had_every_visit(self):
        return len({kind for churn in self.churns for kind in churn.visits}) == len(WEIGHTS)

    def summary(self):
        visits = sum(churn.visits.total() for churn in self.churns)
        excused = sum(churn.excused for churn in self.churns)
        return (
            f"{visits:,} visits and {excused} more that a freeze cut short, "
            f"{self.interruptions} interruptions of steady clients, {len(self.freezes)} freezes of "
            f"up to {max(self.freezes)} s; every shard answered within {self.slowest_probe_s:.2f} s"
        )


def run(duration_s, seed, plan, patience_s=PATIENCE_S, report=print):
    """Returns the trend of the gauges, unless the broker stalls or is found guilty.

    It lasts for at least three cycles, and until every kind of visit has been paid.
    """
    began_at, samples = time.monotonic(), []
    with (
        on_trial(SHARDS, "--offsets-retention=1m") as broker,
        Traffic(broker, seed, patience_s) as traffic,
    ):
        soak = Soak(broker, traffic, plan, seed)
        for _ in range(plan.warming_visits):
            Visit(broker, soak.random).fresh_topics()
        traffic.doors.set()
        elapsed_s = 0
        while elapsed_s < duration_s or len(samples) < 3 or not soak.has_had_every_visit():
            samples.append(soak.cycle())
            elapsed_s = time.monotonic() - began_at
            report(f"{elapsed_s / 60:4.1f} min: {samples[-1]}")
        report(f"no anomaly: {traffic.summary()}")
        report(soak.summary())
    return Trend.of(samples)
