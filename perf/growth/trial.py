"""One run of a case on a fresh broker, and the clock that its work is measured by."""

import base64
import json
import secrets
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import brokers
from brokers import LOOPBACK, Launcher
from devices.wire import Client
from generator import RUN_TIMEOUT_S
from streaming.amqp import Channel
from streaming.kafka import Consumer

from api import HTTP
from growth.kafka_wire import METADATA, array

CHANNEL_MAX = 2047


class Cost(NamedTuple):
    """The CPU time that some work took."""

    cpu_s: float
    units: int

    @property
    def unit_us(self) -> float:
        """The share of one unit."""
        return self.cpu_s / self.units * 1e6


class Trial:
    """A broker, its clients, and the costs that have been measured on it, by title."""

    def __init__(self, launcher: Launcher, binary: Path, clients: ExitStack) -> None:
        self._launcher, self._binary, self._clients = launcher, binary, clients
        self.password = secrets.token_hex()
        """That of the user `admin`, if a case creates one."""
        self.costs: dict[str, Cost] = {}
        self.start()

    def start(self) -> None:
        """Starts a broker on the trial's data, and waits until it serves."""
        # The time that a shard spins would count as work.
        self.broker = brokers.trifurca(self._launcher, self._binary, "--spin-us", "0")
        self.api("/healthz")

    def cpu_s(self) -> float:
        """Returns the CPU time of the broker's threads. /proc has it only in ticks of 10 ms."""
        process_clock = ~self.broker.pid << 3 | 2  # as clock_getcpuclockid(3) makes it
        return time.clock_gettime(process_clock)

    @contextmanager
    def timing(self, title: str, units: int) -> Iterator[None]:
        """Measures a block, which must wait until the broker has done its work."""
        before_s = self.cpu_s()
        yield
        self.costs[title] = Cost(self.cpu_s() - before_s, units)

    def mqtt(self, client_id: str = "", version: int = 4) -> Client:
        """Returns a client that has logged in."""
        client = Client(self.broker, client_id, version=version)
        return self._clients.enter_context(closing(client)).await_login()

    def amqp(self) -> Channel:
        """Returns a connection that has its first channel."""
        connection = self._clients.enter_context(Channel(self.broker))
        connection.open(CHANNEL_MAX)
        return connection

    def kafka(self) -> Consumer:
        """Returns a connection that has logged in, which it does with its first request."""
        connection = self._clients.enter_context(Consumer(self.broker))
        connection.call(METADATA, array([]))
        return connection

    def api(self, path: str, body: object = None) -> Any:
        """Makes a request, which is a POST if it has a body, and returns any JSON of the answer."""
        login = base64.b64encode(f"admin:{self.password}".encode()).decode()
        headers = {"Authorization": f"Basic {login}", "Content-Type": "application/json"}
        data = None if body is None else json.dumps(body).encode()
        url = f"http://{LOOPBACK}:{self.broker.port}{path}"
        with HTTP.open(urllib.request.Request(url, data, headers), timeout=RUN_TIMEOUT_S) as it:
            return json.load(it) if it.headers["Content-Type"] == "application/json" else None


@dataclass(frozen=True)
class Case:
    """Some work, and how large it usually is."""

    work: Callable[[Trial, int], None]
    usual: int
