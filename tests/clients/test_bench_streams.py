"""The load generator on streams of many partitions, and the script that measures them with it."""

import json
import os
import subprocess
import sys
from contextlib import closing

import pytest
from broker import BINARY, PATIENCE_S, ROOT, running
from confluent_kafka import Consumer, TopicPartition


@pytest.fixture(scope="module")
def broker():
    with running(2) as broker:
        yield broker


def run(broker, protocol, name, options):
    command = [BINARY, "bench", "--json", "--output", os.devnull, "--no-spin", "--id", name]
    command += ["--url", f"{protocol}://{broker.address}", *options.split()]
    return subprocess.run(command, capture_output=True, text=True)


def send(broker, protocol, name, messages, options):
    """Runs the generator, whose consumers must each get every message once and in order."""
    done = run(broker, protocol, name, f"--messages {messages} {options}")
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    counts = result["counts"]
    assert counts["acknowledged"] == messages
    assert counts["received"] == messages * result["settings"]["consumers"]
    assert (counts["lost"], counts["duplicated"], counts["reordered"]) == (0, 0, 0)


def end_offsets(broker, name, partitions):
    with closing(Consumer({"bootstrap.servers": broker.address, "group.id": name})) as consumer:
        places = [TopicPartition(f"bench.{name}.0", index) for index in range(partitions)]
        return [consumer.get_watermark_offsets(place, PATIENCE_S)[1] for place in places]


@pytest.mark.parametrize(
    "options",
    [
        "--consumers 2",
        "--consumers 0",
        "--window 47",
        "--request 30 --incompressible --compression lz4",
        "--consume-protocol amqp --consumer-acks",
    ],
)
def test_batches_go_to_each_partition_in_turn(broker, name, options):
    send(broker, "kafka", name, 1025, f"--partitions 5 --batch 10 {options}")
    assert end_offsets(broker, name, 5) == [210, 210, 205, 200, 200]


def test_a_second_run_on_a_topic_starts_at_its_end_and_needs_as_many_partitions(broker, name):
    for _ in range(2):
        send(broker, "kafka", name, 60, "--partitions 3 --batch 10")
    assert end_offsets(broker, name, 3) == [40, 40, 40]
    refused = run(broker, "kafka", name, "--partitions 4")
    assert refused.returncode == 1
    assert f"--partitions is 4, and the topic bench.{name}.0 has 3" in refused.stderr


@pytest.mark.parametrize(("protocol", "options"), [("mqtt", "--qos 1"), ("amqp", "--confirms")])
def test_subtopics_spread_routed_messages_over_the_partitions(broker, name, protocol, options):
    broker.create("stream", f"bench.{name}.0", f"bench/{name}/0/#", partitions=4)
    options += " --consume-protocol kafka --partitions 4 --subtopics 200"
    send(broker, protocol, name, 2000, options)
    ends = end_offsets(broker, name, 4)
    assert sum(ends) == 2000
    assert all(ends)


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="the script needs two CPUs")
def test_the_streams_benchmark_passes_its_own_checks_and_leaves_nothing(scratch):
    options = "--only long partitions --stream-mib 8 --stream-partitions 3 --reads 5 --window 1000"
    options += " --live-rate 200 --live-seconds 1"
    options += " --partitions 20 --run-mib 2 --routed-mib 2 --repeats 1"
    command = [sys.executable, ROOT / "perf/streams.py", "--binary", BINARY, "--temp-dir", scratch]
    done = subprocess.run([*command, *options.split()], capture_output=True, text=True)
    # Its exit status also tells whether the broker was fast enough.
    for line in ["- Restarted in under 2 s: ", "- 20 partitions at 50% of the rate of one, routed"]:
        assert line in done.stdout, done.stdout + done.stderr
    assert list(scratch.iterdir()) == []
