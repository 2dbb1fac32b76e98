"""The CPU that a delivery costs when it crosses shards, against one that does not."""

import json
from contextlib import closing
from dataclasses import replace

import brokers
from brokers import Broker, RunError
from devices.wire import Client
from harness import verdict
from streaming.common import check
from tables import markdown

import api
from comparison import runs, wording
from comparison.options import Options
from comparison.report import Section, Target
from comparison.runs import Sample
from comparison.scenarios import Figure, Scenario
from comparison.sides import NO_SPIN

GOAL = 1.3
LOAD = Scenario(
    "crossing", "", "mqtt", shape="--publishers 2 --consumers 2 --topics 2 --window 8192"
)
CLIENTS = ["p0", "c0", "p1", "c1"]
LOCAL, CROSSING = "On the same shard", "On different shards"
PLACES = {LOCAL: [0, 0, 1, 1], CROSSING: [0, 1, 1, 0]}
"""The shard of each client. Either way, each shard has a publisher and a consumer."""
MOST_IDS = 1000


def _shard_of(broker: Broker, client_id: str) -> int:
    with closing(Client(broker, client_id)) as client:
        client.await_login()
        shards = json.loads(api.request(broker, "/api/v1/status"))["shards"]
        client.leave()
    connections = [int(shard["connections"]) for shard in shards]
    check(sum(connections) == 1, f"the shards have {connections} connections, not one")
    return connections.index(1)


def _id_placed(broker: Broker, shards: list[int]) -> str:
    """Returns the id of a run whose clients the broker puts on those shards."""
    for run_id in map(str, range(MOST_IDS)):
        found = (_shard_of(broker, f"bench-{run_id}-{client}") for client in CLIENTS)
        if all(shard == wanted for shard, wanted in zip(found, shards, strict=True)):
            return run_id
    raise RunError(f"none of {MOST_IDS:,} ids puts the clients on the shards {shards}")


def measure(options: Options) -> Section:
    """Gives one broker of two shards the two placements in turn."""
    spare = options.spare_cpus()
    cpus = [options.broker_cpu, spare[0] if spare else options.generator_cpu]
    sharing = [] if spare else ["--no-spin"]
    samples: dict[str, list[Sample]] = {place: [] for place in PLACES}
    with options.launching() as launcher:
        broker = brokers.trifurca(replace(launcher, cpus=cpus), options.binary, *NO_SPIN, shards=2)
        ids = {place: _id_placed(broker, shards) for place, shards in PLACES.items()}
        for _ in range(options.repeats):
            for place, own in samples.items():
                own.append(runs.measure(options, LOAD, broker, "--id", ids[place], *sharing))
    ratio = runs.median(samples[CROSSING], Figure.CPU) / runs.median(samples[LOCAL], Figure.CPU)
    is_whole = not any(any(runs.values(own, Figure.LOST)) for own in samples.values())
    rows = [
        [
            place,
            wording.spread(own, Figure.CPU),
            wording.spread(own, Figure.RATE),
            wording.lost(own),
        ]
        for place, own in samples.items()
    ]
    method = (
        f"MQTT QoS 0 over loopback with `{LOAD.shape}`, on two shards that do not spin, on CPUs"
        f" {cpus[0]} and {cpus[1]}. Each shard has one publisher and one consumer."
    )
    if sharing:
        method += " With only two CPUs, the generator shares the second shard's."
    heading = ["A publisher and its consumer", "CPU per delivery", "Received", "Lost"]
    target = Target(
        "CPU for a delivery that crosses shards",
        wording.median(samples[CROSSING], Figure.CPU),
        f"A local one: {wording.median(samples[LOCAL], Figure.CPU)}",
        wording.number(ratio),
        f"≤ {GOAL}",
        verdict(ratio <= GOAL and is_whole),
    )
    figures = {place: runs.raw(own) for place, own in samples.items()}
    return Section(f"{method}\n\n{markdown(heading, rows)}", [target], figures)
