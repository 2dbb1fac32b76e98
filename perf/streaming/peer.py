"""A stream over AMQP, on Trifurca and on RabbitMQ, with the same clients and steps."""

import math
import random
import time
from collections.abc import Callable
from dataclasses import replace

import brokers
import specialists
from brokers import Broker, Launcher, NotInstalledError, RunError
from harness import Outcome
from tables import Column, Figure, table

from streaming.amqp import Channel
from streaming.common import (
    MIB,
    PRODUCE_TIMEOUT_S,
    READ_PAUSE_S,
    RECORDS_PER_MIB,
    Options,
    Produced,
    check,
    first_success,
    note,
    produce,
    producing,
    read_figures,
)

PUBLISHER = ("--durable", "--confirms")
BEFORE_KILL_MIB = 64
SPENT_OFFSETS = 16
GENERATOR_START_S = 0.5
"""The longest that the generator is taken to need between its launch and its first message."""
PEER_DURABILITY = "a stream; confirms without waiting for a sync, and reads through the page cache"


def disk_bytes(options: Options) -> int:
    """Returns the size of the payloads that it stores at one time."""
    return (max(options.amqp_mib, options.peer_mib) + BEFORE_KILL_MIB) * MIB


def sequence_at(broker: Broker, offset: int) -> int:
    """Returns the number in its run of the message at `offset`, once there is one."""
    with Channel(broker) as channel:
        channel.open()
        return channel.first_from_offset(offset)[0]


def has_message(broker: Broker, first_offset: int, sequence: int) -> bool:
    """Returns whether the run that starts at `first_offset` has stored that message."""
    found = sequence_at(broker, first_offset + sequence)
    # RabbitMQ spends a few offsets on entries of its own.
    if 0 < sequence - found <= SPENT_OFFSETS:
        found = sequence_at(broker, first_offset + 2 * sequence - found)
    return found == sequence


def read_from_random_times(
    options: Options, broker: Broker, launched_s: float, filled: Produced
) -> list[float]:
    """Returns how many milliseconds each read took.

    AMQP's timestamps are whole seconds. None is used twice, since a cache would then have it.
    """
    # The broker's clock dates a message, at some time between its sending and its confirm.
    confirm_s = filled.latency_ms["max"] / 1000
    sending_s = max(0, filled.records / RECORDS_PER_MIB / filled.mib_per_s - confirm_s)
    seconds = range(math.floor(launched_s), math.floor(launched_s + sending_s) + 1)
    slack_s = GENERATOR_START_S + confirm_s
    took_ms = []
    for second in random.Random(options.seed).sample(seconds, min(options.reads, len(seconds))):
        with Channel(broker) as channel:
            channel.open()
            time.sleep(READ_PAUSE_S)
            start = time.perf_counter()
            _, sent_ns = channel.first_from_time(second)
            took_ms.append((time.perf_counter() - start) * 1000)
        off_s = launched_s + sent_ns / 1e9 - max(second, launched_s)
        check(abs(off_s) <= slack_s, f"a read from a time began {off_s:+.1f} s from it")
    return took_ms


def column(options: Options, start: Callable[[Launcher], Broker], mib: int) -> Column:
    """Fills a stream, reads it from random times, and kills the broker under a publisher."""
    with options.launching() as launcher:
        broker = start(launcher)
        with Channel(broker) as channel:
            channel.open()
            channel.declare_stream()
        launched_s = time.time()
        filled = produce(options, broker, "amqp", mib, *PUBLISHER)
        note(f"{broker.name}, {mib:,} MiB: {filled.mib_per_s:,.0f} MiB/s")
        took_ms = read_from_random_times(options, broker, launched_s, filled)

        endless = f"--duration={PRODUCE_TIMEOUT_S}s"
        ahead = max(min(BEFORE_KILL_MIB, mib) * RECORDS_PER_MIB, 2 * options.window)
        with producing(options, broker, "amqp", *PUBLISHER, endless) as producer:
            # A read from beyond the end may start at the end.
            producer.wait_until(lambda: has_message(broker, filled.records, ahead))
            peak_bytes = broker.peak_resident_bytes()
            last = producer.cut_off(broker) - 1

        started = time.perf_counter()
        broker = start(launcher)
        is_kept = first_success(lambda: has_message(broker, filled.records, last))
        restart_s = time.perf_counter() - started
        check(is_kept, f"{broker.name} has lost message {last:,}, which it had confirmed")
    figures = [
        Figure("Payloads", mib, "{:,.0f} MiB", has_ratio=False),
        Figure("Filled", filled.mib_per_s, "{:,.0f} MiB/s"),
        Figure("Generator busy", filled.generator_busy, "{:.0%}", has_ratio=False),
        *read_figures("First message from a random time", took_ms),
        Figure("Peak resident memory", peak_bytes / MIB, "{:,.0f} MiB"),
        Figure("Restart after `kill -9`, to the first message", restart_s, "{:,.2f} s"),
    ]
    return Column(broker, figures, {})


def rabbitmq(launcher: Launcher) -> Broker:
    """Starts the peer."""
    return replace(specialists.rabbitmq(launcher)[0], durability={"amqp": PEER_DURABILITY})


def measure(options: Options) -> Outcome:
    """Measures Trifurca, and the peer if it can."""
    ours = column(options, lambda it: brokers.trifurca(it, options.binary), options.amqp_mib)
    try:
        theirs = column(options, rabbitmq, options.peer_mib)
    except (NotInstalledError, RunError, OSError) as error:
        text = f"{table([ours], absent='RabbitMQ')}\n\nNot measured: {error}"
        return Outcome(text, {"RabbitMQ measured": False})
    return Outcome(table([ours, theirs]), {"RabbitMQ measured": True})
