"""What the parts share: the options, the load generator and the admin API."""

from dataclasses import dataclass

import generator
from brokers import Broker
from generator import Result
from harness import Rig

import api


@dataclass(frozen=True)
class Options(Rig):
    """The command line."""

    only: list[str] | None
    no_peer: bool
    memory_mib: int
    shards: int
    clients: int
    duration_s: int


def generate(options: Options, broker: Broker, protocol: str, *arguments: str) -> Result:
    """Runs the load generator to its end, and returns its result."""
    command = [*options.generator(protocol, broker), "--no-spin", "--timeout=60s", *arguments]
    return generator.run(command)


def shed_connections(broker: Broker) -> int:
    """Returns how many connections Trifurca has closed to keep to its budget."""
    lines = api.request(broker, "/metrics").decode().splitlines()
    return sum(int(it.split()[-1]) for it in lines if it.startswith("trifurca_shard_shed_"))
