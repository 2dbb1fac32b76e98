"""The broker's resident memory for each idle, subscribed connection."""

import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from typing import NamedTuple

from brokers import Broker, NotInstalledError
from harness import Outcome
from streaming.common import MIB, note
from tables import markdown

from . import wire
from .common import Options, Starter, starters

GOAL_BYTES = 1024
WAVE = 50
"""Devices that connect at once. Mosquitto's listener has a backlog of 100."""
SETTLE_S = 8
"""Longer than Trifurca keeps what only traffic needs: a journal's cache, a session's queue."""
WARMUP_BYTES = 16 * MIB
WARMUP_LOGINS = 200


class Kind(NamedTuple):
    """What a row's devices ask for."""

    title: str
    qos: int
    is_persistent: bool


KINDS = [
    Kind("QoS 0, clean sessions", 0, False),
    Kind("QoS 1, clean sessions", 1, False),
    Kind("QoS 1, persistent sessions", 1, True),
]


class Resident(NamedTuple):
    """A broker's memory in bytes, at four moments."""

    started: int
    warm: int
    loaded: int
    used: int


def _topic(number: int) -> str:
    return f"fleet/device-{number:05}/commands"


def _waves(count: int) -> list[range]:
    return [range(start, min(start + WAVE, count)) for start in range(0, count, WAVE)]


def _settled_bytes(broker: Broker) -> int:
    time.sleep(SETTLE_S)
    return broker.resident_bytes()


def _warm_up(broker: Broker, kind: Kind) -> None:
    """Has the broker touch its shared buffers and its code.

    There is only ever one connection, one session and one filter, and no message is kept, so
    nothing is freed that the devices' state could then move into.
    """
    for _ in range(WARMUP_LOGINS):
        with closing(wire.Client(broker, "warm-up", kind.is_persistent)) as client:
            client.await_login().send(wire.subscribe(["warm-up/commands"], kind.qos))
            client.await_grant(kind.qos)
            client.leave()
    burst = wire.publish("warm-up/unheard", bytes(1000)) * 32
    with closing(wire.Client(broker, "warm-up")) as client:
        client.await_login()
        for _ in range(WARMUP_BYTES // len(burst)):
            client.send(burst)
            client.ping()
        client.leave()


def _connect(broker: Broker, kind: Kind, count: int, stack: ExitStack) -> list[wire.Client]:
    devices = []
    for wave in _waves(count):
        for number in wave:
            device = wire.Client(broker, f"sensor-7c9ebd-{number:08x}", kind.is_persistent)
            devices.append(stack.enter_context(closing(device)))
        for number in wave:
            devices[number].await_login().send(wire.subscribe([_topic(number)], kind.qos))
        for number in wave:
            devices[number].await_grant(kind.qos)
    return devices


def _command_each(broker: Broker, kind: Kind, devices: Sequence[wire.Client]) -> None:
    """Proves that every device is still connected and subscribed."""
    with closing(wire.Client(broker, "operator")) as operator:
        operator.await_login()
        for wave in _waves(len(devices)):
            operator.send(b"".join(wire.publish(_topic(it), b"go", it % WAVE + 1) for it in wave))
            for number in wave:
                devices[number].await_message(_topic(number), kind.qos)
                operator.expect(wire.PUBACK)


def _weigh(options: Options, start: Starter, kind: Kind) -> tuple[Broker, Resident]:
    # The devices outlast the broker, which thus has no departures to work through.
    with ExitStack() as stack, options.launching() as launcher:
        broker = start(launcher)
        started = _settled_bytes(broker)
        _warm_up(broker, kind)
        warm = _settled_bytes(broker)
        devices = _connect(broker, kind, options.connections, stack)
        loaded = _settled_bytes(broker)
        _command_each(broker, kind, devices)
        resident = Resident(started, warm, loaded, _settled_bytes(broker))
    note(f"{broker.name}, {kind.title}: {resident}")
    return broker, resident


def measure(options: Options) -> Outcome:
    """Weighs each kind of device on a fresh broker."""
    count, rows, goals = options.connections, [], {}
    for kind in KINDS:
        for name, start in starters(options).items():
            try:
                broker, resident = _weigh(options, start, kind)
            except NotInstalledError as error:
                goals[f"{name} measured ({error})"] = False
                continue
            each = (resident.loaded - resident.warm) / count
            raw = (resident.loaded - resident.started) / count
            used = (resident.used - resident.warm) / count
            sizes = [f"{it / MIB:,.1f} MiB" for it in resident[:3]]
            shares = [f"{it:,.0f} B" for it in (each, raw, used)]
            rows.append([kind.title, broker.name, *sizes, *shares])
            if name == "Trifurca":
                goals[f"{kind.title}: under {GOAL_BYTES:,} bytes each"] = each < GOAL_BYTES
    heading = ["Devices", "Broker", "Started", "Warm", "Loaded", "Each", "Each, with the warm-up"]
    heading += ["Each, after a message"]
    method = (
        f"Resident memory with {count:,} connections, each subscribed to a topic of its own."
        f" The warm-up is one client that logs in {WARMUP_LOGINS} times and publishes"
        f" {WARMUP_BYTES // MIB} MiB to nobody. Afterwards every device got a message."
        " The kernel's socket memory is not counted, and Mosquitto keeps no session on disk."
    )
    return Outcome(f"{method}\n\n{markdown(heading, rows)}", goals)
