"""What the parts share: the options, the load generator and the admin API."""

import json
import urllib.request
from dataclasses import dataclass
from typing import Any

from brokers import LOOPBACK, Broker
from harness import HTTP, Rig, generating
from streaming.common import ANSWER_TIMEOUT_S, check


@dataclass(frozen=True)
class Options(Rig):
    """The command line."""

    only: list[str] | None
    no_peer: bool
    memory_mib: int
    shards: int
    clients: int
    duration_s: int


def generate(options: Options, broker: Broker, protocol: str, *arguments: str) -> dict[str, Any]:
    """Runs the load generator to its end, and returns its result."""
    command = [*options.generator(protocol, broker), "--no-spin", "--timeout=60s", *arguments]
    with generating(command) as process:
        output, log = process.communicate()
    check(process.returncode == 0, f"the load generator failed:\n{log}")
    return dict(json.loads(output))


def create(broker: Broker, kind: str, name: str, topic_filter: str) -> None:
    """Makes a queue or a stream."""
    url = f"http://{LOOPBACK}:{broker.port}/api/v1/namespaces/default/{kind}s"
    body = json.dumps({"name": name, "filters": [topic_filter]}).encode()
    request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
    HTTP.open(request, timeout=ANSWER_TIMEOUT_S).close()


def shed_connections(broker: Broker) -> int:
    """Returns how many connections Trifurca has closed to keep to its budget."""
    with HTTP.open(f"http://{LOOPBACK}:{broker.port}/metrics", timeout=ANSWER_TIMEOUT_S) as page:
        lines = page.read().decode().splitlines()
    return sum(int(it.split()[-1]) for it in lines if it.startswith("trifurca_shard_shed_"))
