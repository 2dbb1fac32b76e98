#!/usr/bin/env python3
"""Measures what logins, access rules and metrics cost, with the scenarios in scenarios.toml.

One Trifurca has no users. Another holds the load generator to fifteen rules, has an owned topic,
and has its metrics read every second. The exit status is 0 only if that one keeps 90% throughout.
"""

import base64
import json
import secrets
import statistics
import threading
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import brokers
import harness
import peers
from api import HTTP
from brokers import LOOPBACK, Broker
from harness import Outcome
from peers import Entrant, Options, Scenario

GOAL = 0.9
SCRAPE_S = 1
HTTP_TIMEOUT_S = 10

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


def call(broker: Broker, password: str, path: str, body: object = None) -> bytes:
    """Makes a request as the administrator: a POST if it has a body."""
    login = base64.b64encode(f"admin:{password}".encode()).decode()
    headers = {"Authorization": f"Basic {login}", "Content-Type": "application/json"}
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(f"http://{LOOPBACK}:{broker.port}{path}", data, headers)
    with HTTP.open(request, timeout=HTTP_TIMEOUT_S) as response:
        return bytes(response.read())


@contextmanager
def guarding(broker: Broker) -> Iterator[Broker]:
    """Gives a broker its users, and reads its metrics until the end of the block."""
    password, done = secrets.token_hex(), threading.Event()
    for user in (
        {"name": "admin", "role": "broker-admin"},
        {"name": "billing", "rules": {"owns_topics": ["billing"]}},
        {"name": "load", "rules": RULES},
    ):
        call(broker, password, "/api/v1/namespaces/default/users", {**user, "password": password})

    def scrape() -> None:
        while not done.wait(SCRAPE_S):
            call(broker, password, "/metrics")

    scraper = threading.Thread(target=scrape)
    scraper.start()
    try:
        yield replace(broker, variant="with rules", login=f"load:{password}")
        if not scraper.is_alive():
            raise brokers.RunError("its metrics could not be read")
    finally:
        done.set()
        scraper.join()


def compare(options: Options, scenario: Scenario) -> Outcome:
    """Measures one scenario on two fresh brokers, which take turns."""
    with options.launching() as first, options.launching() as second:
        plain = peers.tune(options, scenario, [brokers.trifurca(first, options.binary)])
        with guarding(brokers.trifurca(second, options.binary)) as guarded:
            sides = plain, Entrant(guarded, plain.window)
            rounds = [
                [peers.measure(options, scenario, side, options.duration_s) for side in sides]
                for _ in range(options.repeats)
            ]
    rates = [[sample.received_per_s for sample in side] for side in zip(*rounds, strict=True)]
    ratios = [after / before for before, after in zip(*rates, strict=True)]
    ratio = statistics.median(ratios)
    plain_rate, guarded_rate = map(statistics.median, rates)
    text = (
        f"{plain_rate:,.0f} with no users, and {guarded_rate:,.0f} with rules and metrics."
        f" The median ratio in a round is {ratio:.2f} ({min(ratios):.2f} to {max(ratios):.2f})."
    )
    is_whole = not any(sample.lost for both in rounds for sample in both)
    return Outcome(text, {f"At least {GOAL:.0%}": ratio >= GOAL, "No loss": is_whole})


def main() -> bool:
    """Runs everything, and returns whether it met its goals."""
    scenarios = peers.read_scenarios()
    options = peers.parse_options(__doc__, [scenario.name for scenario in scenarios])
    print(
        f"{options.describe()}\n"
        f"Deliveries a second: the median of {options.repeats} runs of {options.duration_s} s."
    )
    chosen = [it for it in scenarios if not options.only or it.name in options.only]
    outcomes = [harness.report(it.title, partial(compare, options, it)) for it in chosen]
    return all(outcomes)


if __name__ == "__main__":
    harness.run(main)
