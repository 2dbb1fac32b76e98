#!/usr/bin/env python3
"""Measures what logins, access rules and metrics cost, in three of the scenarios of peers.py.

One Trifurca has no users. Another holds the load generator to fifteen rules, has an owned topic,
and has its metrics read every second. The exit status is 0 only if that one keeps 90% throughout.
"""

import secrets
import statistics
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import brokers
import harness
from brokers import Broker
from comparison import runs, scenarios
from comparison.options import Pace, pace_parser
from comparison.scenarios import Figure, Scenario
from harness import Outcome

import api

SCENARIOS = ["mqtt-1-to-1", "mqtt-1-to-100", "amqp-durable"]
GOAL = 0.9
SCRAPE_S = 1

# The rule that allows the load comes last, so each message is held against all of them.
OTHERS = ["sensors/%u/#", "devices/%c/state", "+/alerts/+", "orders/eu/#", "$queue/jobs"]
RULES = {
    "publish": [*OTHERS, "bench/#"],
    "subscribe": [*OTHERS[:-1], "bench/#"],
    "deny_publish": ["sensors/+/firmware"],
    "deny_subscribe": ["sensors/+/keys"],
    "consume": ["queue:bench-*"],
    "manage": ["queue:bench-*"],
}


@contextmanager
def guarding(broker: Broker) -> Iterator[Broker]:
    """Gives a broker its users, and reads its metrics until the end of the block."""
    password, done = secrets.token_hex(), threading.Event()
    admin = replace(broker, login=f"admin:{password}")
    for user in (
        {"name": "admin", "role": "broker-admin"},
        {"name": "billing", "rules": {"owns_topics": ["billing"]}},
        {"name": "load", "rules": RULES},
    ):
        api.request(admin, f"{api.NAMESPACE}/users", {**user, "password": password})

    def scrape() -> None:
        while not done.wait(SCRAPE_S):
            api.request(admin, "/metrics")

    scraper = threading.Thread(target=scrape)
    scraper.start()
    try:
        yield replace(broker, variant="with rules", login=f"load:{password}")
        if not scraper.is_alive():
            raise brokers.RunError("its metrics could not be read")
    finally:
        done.set()
        scraper.join()


def compare(options: Pace, scenario: Scenario) -> Outcome:
    """Measures one scenario on two fresh brokers, which take turns."""
    with options.launching() as first, options.launching() as second:
        plain = brokers.trifurca(first, options.binary)
        with guarding(brokers.trifurca(second, options.binary)) as guarded:
            rounds = [
                [runs.measure(options, scenario, broker) for broker in (plain, guarded)]
                for _ in range(options.repeats)
            ]
    rates = [runs.values(side, Figure.RATE) for side in zip(*rounds, strict=True)]
    ratios = [after / before for before, after in zip(*rates, strict=True)]
    ratio = statistics.median(ratios)
    plain_rate, guarded_rate = map(statistics.median, rates)
    text = (
        f"{plain_rate:,.0f} with no users, and {guarded_rate:,.0f} with rules and metrics."
        f" The median ratio in a round is {ratio:.2f} ({min(ratios):.2f} to {max(ratios):.2f})."
    )
    is_whole = not any(sample.figures[Figure.LOST] for both in rounds for sample in both)
    return Outcome(text, {f"At least {GOAL:.0%}": ratio >= GOAL, "No loss": is_whole})


def main() -> bool:
    """Runs everything, and returns whether it met its goals."""
    options = Pace(**vars(harness.parse(pace_parser(__doc__, SCENARIOS))))
    print(
        f"{options.describe()}\n"
        f"Deliveries a second: the median of {options.repeats} runs of {options.duration_s} s."
    )
    chosen = [scenarios.read()[name] for name in options.only or SCENARIOS]
    outcomes = [harness.report(it.title, partial(compare, options, it)) for it in chosen]
    return all(outcomes)


if __name__ == "__main__":
    harness.run(main)
