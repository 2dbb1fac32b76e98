"""What a quiet client gets alone, and beside one that floods."""

import time
from contextlib import ExitStack

import brokers
import tables
from brokers import Broker
from generator import generating
from harness import Outcome
from streaming.common import check

import api
from overloads.common import Options, generate

RATE = 2000
GOAL = 0.95
RUN_UP_S = 1

QUIET = {
    "mqtt": ["--qos=0"],
    "amqp": ["--durable", "--confirms", "--consumer-acks"],
}
FLOODS = {
    "alone": None,
    "beside QoS 0 to 100 subscribers": ["mqtt", "--consumers=100", "--window=20000"],
    "beside QoS 1 into a queue": [
        "mqtt",
        "--consumers=0",
        "--qos=1",
        "--size=4096",
        "--window=60000",
    ],
}


def quiet_run(
    options: Options, broker: Broker, protocol: str, flood: list[str] | None
) -> list[float]:
    """Returns the quiet client's rate, and its median and 99th percentile in milliseconds."""
    with ExitStack() as stack:
        flooder = None
        if flood:
            command = [*options.generator(flood[0], broker), *flood[1:], "--no-spin"]
            command += ["--id=stored" if "--qos=1" in flood else "--id=live", "--duration=60s"]
            flooder = stack.enter_context(generating(command))
            time.sleep(RUN_UP_S)
        pace = [f"--rate={RATE}", f"--duration={options.duration_s}s"]
        result = generate(options, broker, protocol, *QUIET[protocol], *pace)
        check(flooder is None or flooder.poll() is None, "the flood ended early")
    check(result.counts["lost"] == 0, "the quiet client lost messages")
    return [result.received_per_s, result.delivery_ms["p50"], result.delivery_ms["p99"]]


def measure(options: Options) -> Outcome:
    """Runs a quiet client of each kind beside each flood, on one shard."""
    rows, rates = [], []
    for protocol, title in [("mqtt", "MQTT QoS 0"), ("amqp", "AMQP, durable")]:
        for name, flood in FLOODS.items():
            with options.launching() as launcher:
                broker = brokers.trifurca(launcher, options.binary)
                api.create(broker, "queue", "flooded", "bench/stored/#")
                rate, p50_ms, p99_ms = quiet_run(options, broker, protocol, flood)
            rows.append([f"{title}, {name}", f"{rate:,.0f}", f"{p50_ms:.2f}", f"{p99_ms:.2f}"])
            rates.append(rate)
    heading = [
        f"A quiet client that sends {RATE:,} a second",
        "Received",
        "Delivery, ms",
        "Its p99",
    ]
    goal = f"It keeps {GOAL:.0%} of its rate"
    return Outcome(tables.markdown(heading, rows), {goal: min(rates) >= GOAL * RATE})
