"""The command line of `tests/trial`."""

import argparse
import functools
import random
import signal
import sys

from . import kills, soak
from .gauges import ALLOWANCE

report = functools.partial(print, flush=True)


def main():
    parser = argparse.ArgumentParser("tests/trial", description="Tries the real broker at length.")
    trials = parser.add_subparsers(dest="trial", required=True)
    killing = trials.add_parser("kills", help="kill and restart it under mixed traffic")
    killing.add_argument("--rounds", type=int, default=200)
    soaking = trials.add_parser("soak", help="watch its memory, descriptors, disk and shards")
    soaking.add_argument("--minutes", type=float, default=30)
    for trial in (killing, soaking):
        trial.add_argument("--seed", type=int, default=random.randrange(1_000_000))
    options = parser.parse_args()

    # The broker is to end with the trial, however that ends.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    report(f"seed {options.seed}")
    if options.trial == "kills":
        kills.run(options.rounds, options.seed, report=report)
        return
    trend = soak.run(options.minutes * 60, options.seed, soak.Plan(), report=report)
    report(f"median of the middle third: {trend.middle}")
    report(f"median of the last third:   {trend.last}")
    if rising := trend.rising():
        sys.exit(f"not flat: {', '.join(rising)}; the most that they may rise is {ALLOWANCE}")
    report("flat")


if __name__ == "__main__":
    main()
