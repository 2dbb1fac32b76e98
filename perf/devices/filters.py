"""Filters that match none of the load: a standing crowd of them, and some that come and go."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

from brokers import Broker
from streaming.common import check

from . import wire
from .common import Options

RUN_ID = "fleet"
TOPIC = f"bench/{RUN_ID}/0"
"""The hot topic. The many are `TOPIC/00000` and so on."""

SHAPES = {
    "fleet/device-{number}/commands": 8,
    "fleet/device-{number}/config/#": 3,
    "site/{site}/+/sensor-{number}": 2,
    TOPIC + "/{leaf:05}/alarm-{number}": 2,
    TOPIC + "/+/report-{number}": 1,
    f"bench/{RUN_ID}/+/unit-{{number}}/#": 1,
    "bench/+/device-{number}": 1,
    "+/device-{number}/status": 1,
    "+/+/0/event-{number}": 1,
}
"""How many of every twenty filters have each shape."""
ROTA = [shape for shape, share in SHAPES.items() for _ in range(share)]
SITES = 997
SESSION_FILTERS = 1000
"""Mosquitto searches a session's whole list at each SUBSCRIBE, so larger ones would stall it."""
CHANGERS = 50
"""Clients that take turns to change their filter. A busy broker answers one alone too slowly."""


def _filter(options: Options, number: int) -> str:
    leaf = number // len(ROTA) % options.topics
    return ROTA[number % len(ROTA)].format(number=number, site=number % SITES, leaf=leaf)


def describe() -> str:
    """Returns the mix in words."""
    literal = sum(not set(shape) & set("+#") for shape in ROTA) / len(ROTA)
    leading = sum(shape.startswith("+") for shape in ROTA) / len(ROTA)
    near = sum(shape.startswith("bench/") for shape in ROTA) / len(ROTA)
    return (
        f"{literal:.0%} of the filters are literal, {leading:.0%} start with a wildcard, and"
        f" {near:.0%} share their first levels with the published topics."
    )


class Crowd:
    """Connected sessions that hold `options.filters` between them, until `stack` ends."""

    def __init__(self, options: Options, broker: Broker, stack: ExitStack) -> None:
        self._options, self._broker = options, broker
        self._holders: list[wire.Client] = []
        started = time.monotonic()
        for first in range(0, options.filters, SESSION_FILTERS):
            in_time = time.monotonic() - started < options.install_s
            check(in_time, f"it took only {first:,} filters in {options.install_s} s")
            holder = stack.enter_context(closing(wire.Client(broker, f"holder-{first}")))
            numbers = range(first, min(first + SESSION_FILTERS, options.filters))
            holder.await_login().send(wire.subscribe([_filter(options, it) for it in numbers]))
            holder.await_grant()
            self._holders.append(holder)
        self.install_s = time.monotonic() - started

    def verify(self) -> None:
        """Proves that a filter of each session is in force, and that none has matched the load."""
        with closing(wire.Client(self._broker, "prober")) as prober:
            prober.await_login()
            for index, holder in enumerate(self._holders):
                number = index * SESSION_FILTERS + index % len(ROTA)
                probed = _filter(self._options, min(number, self._options.filters - 1))
                topic = probed.replace("+", "any").replace("#", "any")
                prober.send(wire.publish(topic, b""))
                holder.await_message(topic)


def _change(options: Options, clients: list[wire.Client], stop: threading.Event) -> float:
    started, turns = time.monotonic(), 0
    turn_s = 2 / options.changes_per_s
    while not stop.wait(max(0, started + turns * turn_s - time.monotonic())):
        # A broker that answers slowly gets all that is due at once, so the rate holds.
        due_turns = int((time.monotonic() - started) / turn_s)
        due = range(turns, min(max(due_turns, turns + 1), turns + CHANGERS))
        for turn in due:
            old, new = (_filter(options, options.filters + it) for it in (turn, turn + CHANGERS))
            clients[turn % CHANGERS].send(wire.unsubscribe(old) + wire.subscribe([new]))
        for turn in due:
            clients[turn % CHANGERS].expect(wire.UNSUBACK)
            clients[turn % CHANGERS].await_grant()
        turns += len(due)
    return 2 * turns / (time.monotonic() - started)


@contextmanager
def changing(options: Options, broker: Broker) -> Iterator[Future[float]]:
    """Has clients swap their filter for a new one at a steady rate, during the block.

    Gives the changes a second that the broker has acknowledged, known once the block has ended.
    """
    with ExitStack() as stack:
        clients = []
        for index in range(CHANGERS):
            client = stack.enter_context(closing(wire.Client(broker, f"changer-{index}")))
            client.await_login().send(wire.subscribe([_filter(options, options.filters + index)]))
            client.await_grant()
            clients.append(client)
        pool, stop = stack.enter_context(ThreadPoolExecutor(1)), threading.Event()
        stack.callback(stop.set)
        yield pool.submit(_change, options, clients, stop)
