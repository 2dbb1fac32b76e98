#!/usr/bin/env python3
"""Measures idle MQTT connections and a million filters against Mosquitto; prints Markdown tables.

The broker has one CPU. The load generator and this script's clients share another. The exit status
is 0 only if everything was measured and met its goal.
"""

import os
from functools import partial

import harness
from devices import filters, idle, throughput
from devices.common import Options
from harness import positive

SPARE_FILES = 200
PARTS = {
    "idle": ("Idle connections", idle.measure),
    "filters": ("Publishing among other filters", throughput.measure),
}


def parse_options() -> Options:
    """Reads and checks the command line, and raises the limit on open files for the brokers too."""
    parser = harness.parser(__doc__)
    add = parser.add_argument
    add("--only", nargs="+", choices=PARTS, default=list(PARTS), help="the parts to run")
    add("--no-peer", action="store_true", help="leave Mosquitto out")
    for name, default, meaning in [
        ("connections", 15_000, "idle: how many"),
        ("filters", 1_000_000, "filters: how many are installed"),
        ("topics", 10_000, "filters: how many topics are many"),
        ("changes-per-s", 1000, "filters: subscribes and unsubscribes together"),
        ("install-s", 40, "filters: the longest that a broker may take to install them"),
        ("window", 8000, "filters: messages in flight"),
        ("repeats", 5, "filters: how often each run is made"),
        ("duration-s", 2, "filters: measured seconds per run"),
    ]:
        add(f"--{name}", type=positive, default=default, metavar="N", help=meaning)
    options = Options(**vars(harness.parse(parser)))
    if not 2 <= options.topics <= 100_000:
        parser.error("--topics must be from 2 to 100,000")
    sockets = {"idle": options.connections, "filters": options.filters // filters.SESSION_FILTERS}
    needed = max(sockets[name] for name in options.only) + SPARE_FILES
    harness.allow_files(parser, needed)
    return options


def main() -> bool:
    """Runs everything, and returns whether it met its goals."""
    options = parse_options()
    os.sched_setaffinity(0, {options.generator_cpu})
    print(options.describe())
    is_good = True
    for title, measure in (part for name, part in PARTS.items() if name in options.only):
        is_good &= harness.report(title, partial(measure, options))
    return is_good


if __name__ == "__main__":
    harness.run(main)
