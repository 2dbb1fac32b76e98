"""What the parts share: the options, and the brokers that they compare."""

from collections.abc import Callable
from dataclasses import dataclass

import brokers
import specialists
from brokers import Broker, Launcher
from harness import Rig


@dataclass(frozen=True)
class Options(Rig):
    """The command line."""

    only: list[str]
    no_peer: bool
    connections: int
    filters: int
    topics: int
    changes_per_s: int
    install_s: int
    window: int
    repeats: int
    duration_s: int


Starter = Callable[[Launcher], Broker]


def starters(options: Options) -> dict[str, Starter]:
    """Returns how to start each broker, Trifurca first. Mosquitto keeps Nagle's algorithm on."""
    found: dict[str, Starter] = {"Trifurca": lambda it: brokers.trifurca(it, options.binary)}
    if not options.no_peer:
        found["Mosquitto"] = lambda it: specialists.mosquitto(it)[0]
    return found
