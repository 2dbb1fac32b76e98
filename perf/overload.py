#!/usr/bin/env python3
"""Overloads a broker that has a small memory budget, and floods one beside a quiet client.

The broker has one CPU. The load generator and this script's clients share another. The exit status
is 0 only if everything was measured and met its goal.
"""

import os
from functools import partial

import harness
from harness import positive
from overloads import fairness, memory
from overloads.common import Options

SPARE_FILES = 500


def parse_options() -> Options:
    """Reads and checks the command line, and raises the limit on open files for the brokers too."""
    parser = harness.parser(__doc__)
    add = parser.add_argument
    add("--only", nargs="+", choices=[*memory.CASES, "fairness"], help="the cases to run")
    add("--no-peer", action="store_true", help="leave Mosquitto out")
    for name, default, meaning in [
        ("memory-mib", 256, "the budget"),
        ("shards", 2, "how many share it"),
        ("clients", 2000, "how many stall or dribble; a tenth as many publish"),
        ("duration-s", 6, "how long they do"),
    ]:
        add(f"--{name}", type=positive, default=default, metavar="N", help=meaning)
    options = Options(**vars(harness.parse(parser)))
    harness.allow_files(parser, options.clients + SPARE_FILES)
    return options


def main() -> bool:
    """Runs everything, and returns whether it met its goals."""
    options = parse_options()
    os.sched_setaffinity(0, {options.generator_cpu})
    print(options.describe())
    is_good = True
    if options.only != ["fairness"]:
        title = f"{options.memory_mib} MiB for {options.shards} shards"
        is_good &= harness.report(title, partial(memory.measure, options))
    if not options.only or "fairness" in options.only:
        is_good &= harness.report("A flood", partial(fairness.measure, options))
    return is_good


if __name__ == "__main__":
    harness.run(main)
