"""The CPU share of a broker without clients."""

import time

import brokers
from harness import verdict

from comparison.options import Options
from comparison.report import Section, Target

SETTLE_S = 1
IDLE_S = 5
GOAL = 0.01


def measure(options: Options) -> Section:
    """Watches a fresh Trifurca with its defaults."""
    with options.launching() as launcher:
        broker = brokers.trifurca(launcher, options.binary)
        time.sleep(SETTLE_S)
        before_s = broker.cpu_time_s()
        time.sleep(IDLE_S)
        share = (broker.cpu_time_s() - before_s) / IDLE_S
    ours = f"{share:.1%} of a core"
    return Section(
        f"With no clients it used {ours} over {IDLE_S} s.",
        [Target("An idle broker", ours, goal=f"< {GOAL:.0%}", result=verdict(share < GOAL))],
        {"cpu_share": share},
    )
