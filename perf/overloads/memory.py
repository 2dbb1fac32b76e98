"""Peak memory under each kind of overload, and how a bystander fares meanwhile."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from socket import socket
from threading import Event

import brokers
import specialists
import tables
from brokers import Broker
from devices import wire
from harness import Outcome
from streaming.common import MIB, STREAM, note, percentile

import api
from overloads import crowds
from overloads.common import Options, generate, shed_connections

BYSTANDER_BYTES = (64, 64 * 1024)
BYSTANDER_PAUSE_S = 0.01
FED_MIB = 1024

Load = Callable[[Options, Broker], None]


@dataclass(frozen=True)
class Case:
    """One way to overload a broker."""

    title: str
    load: Load
    suits_mosquitto: bool = False


@contextmanager
def crowd(options: Options, broker: Broker, join: crowds.Joiner) -> Iterator[list[socket]]:
    """Connects the clients, until the end of the block."""
    with ExitStack() as stack:
        yield [stack.enter_context(join(broker, number)) for number in range(options.clients)]


def outrun(protocol: str, size: int, *arguments: str) -> Load:
    """Publishers that each have 16 MiB in flight, to be stored, with no consumer."""

    def load(options: Options, broker: Broker) -> None:
        if protocol != "kafka":
            api.create(broker, "queue", "kept", "bench/#")
        shape = [f"--publishers={options.clients // 10}", "--consumers=0", f"--size={size}"]
        shape += [f"--window={16 * MIB // size}", f"--messages={2 * FED_MIB * MIB // size}"]
        generate(options, broker, protocol, *shape, *arguments)

    return load


def feed(broker: Broker, topic: str, size: int, total_mib: float) -> None:
    """Publishes at QoS 1, a mebibyte at a time."""
    count = max(1, MIB // size)
    packets = b"".join(wire.publish(topic, bytes(size), 1 + it) for it in range(count))
    with closing(wire.Client(broker, "feeder")) as client:
        client.await_login()
        for _ in range(round(total_mib * MIB / (count * size))):
            client.send(packets)
            for _ in range(count):
                client.expect(wire.PUBACK)


def stall_subscribers(qos: int, size: int, total_mib: int) -> Load:
    """Every client is to get every message."""

    def load(options: Options, broker: Broker) -> None:
        with crowd(options, broker, crowds.subscriber("news", qos)):
            feed(broker, "news", size, total_mib)
            time.sleep(options.duration_s)

    return load


def stall_consumers(kind: str, size: int, join: crowds.Joiner) -> Load:
    """The clients meet a backlog."""

    def load(options: Options, broker: Broker) -> None:
        api.create(broker, kind, STREAM, "news")
        feed(broker, "news", size, FED_MIB if kind == "queue" else 16)
        with crowd(options, broker, join):
            time.sleep(options.duration_s)

    return load


def dribble(protocol: str) -> Load:
    """Every client sends half of a message of 2 MiB."""

    def load(options: Options, broker: Broker) -> None:
        join, half = crowds.half_frames(protocol, 2 * MIB)
        with crowd(options, broker, join) as connections:
            crowds.dribble(connections, half, options.duration_s)

    return load


WORKER, READER = (
    crowds.subscriber(f"$queue/{STREAM}", 1),
    crowds.subscriber(f"$stream/{STREAM}/first"),
)
CASES = {
    "outrun-mqtt": Case("Publishers outrun the disk: MQTT, 1 KiB", outrun("mqtt", 1024, "--qos=1")),
    "outrun-amqp": Case("The same: AMQP, 1 MiB", outrun("amqp", MIB, "--durable", "--confirms")),
    "outrun-kafka": Case("The same: Kafka, 1 KiB", outrun("kafka", 1024, "--incompressible")),
    "stall-live": Case("Subscribers stall: QoS 0, 1 KiB", stall_subscribers(0, 1024, 1), True),
    "stall-sessions": Case("The same: QoS 1, 1 MiB", stall_subscribers(1, MIB, 1), True),
    "stall-queue": Case("A queue's consumers stall: 1 KiB", stall_consumers("queue", 1024, WORKER)),
    "stall-stream": Case("A stream's readers stall: MQTT", stall_consumers("stream", MIB, READER)),
    "stall-fetch": Case("The same: Kafka", stall_consumers("stream", 1024, crowds.fetcher)),
    "dribble-mqtt": Case("Clients dribble half of 2 MiB: MQTT", dribble("mqtt"), True),
    "dribble-amqp": Case("The same: AMQP", dribble("amqp")),
    "dribble-kafka": Case("The same: Kafka", dribble("kafka")),
}


def stand_by(broker: Broker, done: Event) -> list[float]:
    """Sends itself small and large messages at QoS 1, and returns each round trip's seconds."""
    times_s: list[float] = []
    with closing(wire.Client(broker, "bystander")) as client:
        client.await_login().send(wire.subscribe(["bystander"], 1))
        client.await_grant(1)
        with closing(wire.Client(broker, "bystander's sender")) as sender:
            sender.await_login()
            while not done.wait(BYSTANDER_PAUSE_S):
                packet = wire.publish("bystander", bytes(BYSTANDER_BYTES[len(times_s) % 2]), 1)
                started = time.monotonic()
                sender.send(packet)
                client.await_message("bystander", 1)
                sender.expect(wire.PUBACK)
                times_s.append(time.monotonic() - started)
    return times_s


def endure(options: Options, broker: Broker, case: Case) -> list[float]:
    """Runs a case beside a bystander, and returns its round trips."""
    done = Event()
    with ThreadPoolExecutor(1) as pool:
        bystander = pool.submit(stand_by, broker, done)
        try:
            case.load(options, broker)
        finally:
            done.set()
        return bystander.result()


def measure(options: Options) -> Outcome:
    """Gives each case a fresh broker."""
    rows, peaks_mib = [], []
    for case in (it for name, it in CASES.items() if not options.only or name in options.only):
        note(case.title)
        with options.launching() as launcher:
            budget = f"--memory={options.memory_mib}MiB"
            broker = brokers.trifurca(launcher, options.binary, budget, shards=options.shards)
            times_s = endure(options, broker, case)
            peak_mib, shed = broker.peak_resident_bytes() / MIB, shed_connections(broker)
        peer = ""
        if case.suits_mosquitto and not options.no_peer:
            with options.launching() as launcher:
                mosquitto = specialists.mosquitto(launcher)[1]
                endure(options, mosquitto, case)
                peer_mib = mosquitto.peak_resident_bytes() / MIB
            peer = f"{peer_mib:,.0f} ({peak_mib / peer_mib:.2f})"
        waits = f"{percentile(times_s, 0.5) * 1000:.1f}; {max(times_s) * 1000:,.0f}"
        rows.append([case.title, f"{peak_mib:,.0f}", peer, f"{shed:,}", waits])
        note(", ".join(rows[-1][1:]))
        peaks_mib.append(peak_mib)
    heading = ["", "Peak MiB", "Mosquitto (ratio)", "Closed", "Bystander, ms: median; maximum"]
    is_within = all(it <= options.memory_mib for it in peaks_mib)
    return Outcome(tables.markdown(heading, rows), {f"Within {options.memory_mib} MiB": is_within})
