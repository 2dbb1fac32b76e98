#!/usr/bin/env python3
"""Measures a long stream, many partitions, and a stream against RabbitMQ's; prints Markdown tables.

The broker has one CPU. The load generator and this script's readers share another. The exit status
is 0 only if everything was measured and met its goal.
"""

import os
import random
import shutil
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import harness
from harness import Outcome, positive
from streaming import long_stream, partitions, peer
from streaming.common import MIB, RECORD_BYTES, REQUEST_RECORDS, Options

DISK_PER_PAYLOAD_BYTE = 1.25
SPARE_DISK_BYTES = 2048 * MIB
"""For journals, and for the reserve at which a broker makes its publishers wait."""


class Part(NamedTuple):
    """What `--only` picks."""

    title: str
    measure: Callable[[Options], Outcome]
    disk_bytes: Callable[[Options], int]


PARTS = {
    "long": Part("A long stream", long_stream.measure, long_stream.disk_bytes),
    "partitions": Part("Many partitions", partitions.measure, partitions.disk_bytes),
    "peer": Part("A stream over AMQP, against RabbitMQ", peer.measure, peer.disk_bytes),
}


def parse_options() -> Options:
    """Reads and checks the command line, and that the disk has room."""
    parser = harness.parser(__doc__)
    add = parser.add_argument
    add("--only", nargs="+", choices=PARTS, default=list(PARTS), help="the parts to run")
    shapes = list(partitions.SHAPES)
    add("--shapes", nargs="+", choices=shapes, default=shapes, help="partitions: the loads")
    for name, default, meaning in [
        ("window", 5 * REQUEST_RECORDS, "records in flight"),
        ("batch", 100, "records in a Kafka batch"),
        ("reads", 200, "reads from random times, in each setting"),
        ("stream-mib", 10_240, "long: the stream's size"),
        ("stream-partitions", 1, "long: its partitions"),
        ("live-rate", 5000, "long: the live producer's records a second"),
        ("live-seconds", 8, "long: how long each of its runs is"),
        ("partitions", 1000, "partitions: how many are many"),
        ("run-mib", 2048, "partitions: the size of a Kafka run"),
        ("routed-mib", 512, "partitions: the size of an MQTT run"),
        ("repeats", 3, "partitions: how often each run is made"),
        ("amqp-mib", 3072, "peer: the size of Trifurca's stream"),
        ("peer-mib", 512, "peer: the size of RabbitMQ's"),
        ("seed", random.randrange(1, 1_000_000), "picks the random times"),
    ]:
        add(f"--{name}", type=positive, default=default, metavar="N", help=meaning)
    options = Options(**vars(harness.parse(parser)))
    if REQUEST_RECORDS % options.batch or options.window % REQUEST_RECORDS:
        parser.error(f"--batch must divide {REQUEST_RECORDS}, and --window be a multiple of it")
    payload_bytes = max(PARTS[name].disk_bytes(options) for name in options.only)
    needed = int(payload_bytes * DISK_PER_PAYLOAD_BYTE) + SPARE_DISK_BYTES
    free = shutil.disk_usage(options.temp_dir).free
    if free < needed:
        parser.error(
            f"{options.temp_dir} has {free // MIB:,} MiB free, of {needed // MIB:,} needed"
        )
    return options


def main() -> bool:
    """Runs everything, and returns whether it met its goals."""
    options = parse_options()
    os.sched_setaffinity(0, {options.generator_cpu})
    print(
        f"{options.describe()}\nRecords of {RECORD_BYTES:,} bytes, {options.window:,} in flight"
        f" until they are acknowledged; rates count payloads alone. Seed {options.seed}."
    )
    is_good = True
    for part in (part for name, part in PARTS.items() if name in options.only):
        is_good &= harness.report(part.title, partial(part.measure, options))
    return is_good


if __name__ == "__main__":
    harness.run(main)
