"""The load generator as a user of a namespace."""

import json
import os
import subprocess

import pytest
from broker import BINARY
from cli_client import Shell
from secured import EVERYTHING, running_secured


@pytest.fixture(scope="module")
def broker():
    with running_secured() as broker:
        yield broker


def bench(options, **variables):
    command = [BINARY, "bench", "--json", "--output", os.devnull, "--no-spin", "--messages=200"]
    env = Shell(None, **variables).env
    return subprocess.run([*command, *options.split()], capture_output=True, text=True, env=env)


@pytest.mark.parametrize(
    ("protocol", "options"),
    [
        ("mqtt", "--qos 1 --persistent-sessions"),
        ("amqp", "--confirms --durable --consumer-acks"),
        ("kafka", "--partitions 2"),
        ("kafka", "--consume-protocol amqp"),
    ],
)
def test_bench_logs_in_to_a_namespace(broker, name, protocol, options):
    namespace = broker.namespace(name)
    ann = namespace.user("ann", **EVERYTHING)
    place = f"{broker.address}/{namespace.name}"
    done = bench(f"--url {protocol}://ann@{place} {options}", password=ann.password)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["counts"]["received"] == 200
    assert namespace.api("GET", "status")["counters"]["published"] == 200
    assert f"{protocol}://{place}" in done.stdout and ann.password not in done.stdout + done.stderr

    refused = bench(f"--url {protocol}://ann:s3cret@{place} {options}", password=ann.password)
    assert refused.returncode == 1 and "s3cret" not in refused.stderr


def test_a_temporary_broker_takes_no_settings_from_the_environment(scratch):
    done = bench(f"--temp-dir {scratch}", admin_password="meant-for-another-broker")
    assert done.returncode == 0, done.stderr
