"""Five Kafka clients, as they come: each produces, consumes in a group, rebalances and seeks."""

import re

import apps
import kafka_client
import pytest
from apps import group_report, wait_until_caught_up, wait_until_stable
from broker import running, wait_for
from kafka_client import batch, numbered

wire, topic, start_member = kafka_client.wire, kafka_client.topic, apps.start_member

PARTITIONS = 4
every_client = pytest.mark.parametrize("client", apps.CLIENTS)


@pytest.fixture(scope="module")
def broker():
    with running(2, "--default-partitions", str(PARTITIONS)) as broker:
        yield broker


def send(client, broker, topic, numbers):
    """Returns the payloads. Their keys reach every partition."""
    payloads = [str(number) for number in numbers]
    apps.run(client, broker, "produce", topic, lines=[f"key-{it}:{it}" for it in payloads])
    return payloads


def wait_to_have(members, payloads):
    def have():
        return [payload for member in members for payload in member.payloads]

    wait_for(lambda: set(have()) >= set(payloads), "the members to get every record")
    assert sorted(have()) == sorted(payloads)


@every_client
def test_a_group_shares_partitions_and_hands_them_on_with_no_gap_or_repeat(
    broker, name, start_member, client
):
    sent = send(client, broker, name, range(100))
    first = start_member(client, broker, name, name)
    wait_to_have([first], sent)
    wait_until_caught_up(broker, name)

    second = start_member(client, broker, name, name)
    wait_until_stable(broker, name, 2)
    sent += send(client, broker, name, range(100, 200))
    wait_to_have([first, second], sent)
    shares = [
        {it["partition"] for it in records} for records in (first.records[100:], second.records)
    ]
    assert [len(share) for share in shares] == [2, 2] and not shares[0] & shares[1]

    first.stop()
    wait_until_stable(broker, name, 1)
    sent += send(client, broker, name, range(200, 300))
    wait_to_have([first, second], sent)
    second.stop()
    report = group_report(broker, name)
    assert (report["state"], sum(it["offset"] for it in report["partitions"])) == ("empty", 300)


@every_client
def test_the_partitions_of_a_member_that_dies_move_when_its_session_ends(
    broker, name, start_member, client
):
    sent = send("kcat", broker, name, range(100))
    members = [start_member(client, broker, name, name) for _ in range(2)]
    wait_until_stable(broker, name, 2)
    wait_until_caught_up(broker, name)
    members[0].kill()
    sent = send("kcat", broker, name, range(100, 200))
    wait_for(lambda: set(members[1].payloads) >= set(sent), "the survivor to take over")
    assert f'group="{name}"' in broker.log


@pytest.mark.parametrize("client", [client for client in apps.CLIENTS if client != "kcat"])
def test_a_member_rides_out_a_kill_of_the_broker(own_broker, name, start_member, client):
    # kcat ends, by design, when it has lost every broker.
    own_broker.create("stream", name, partitions=PARTITIONS)
    sent = send("kcat", own_broker, name, range(100))
    member = start_member(client, own_broker, name, name)
    wait_to_have([member], sent)
    wait_until_caught_up(own_broker, name)
    own_broker.restart(3)
    wait_to_have([member], sent + send("kcat", own_broker, name, range(100, 200)))
    wait_until_caught_up(own_broker, name)


def test_different_clients_share_a_group_and_other_groups_get_everything_too(
    broker, name, start_member
):
    # kafkajs has a name of its own for its assignor, so it mixes with no other, on any broker.
    broker.create("stream", name, f"{name}/+", partitions=PARTITIONS)
    mixed = [
        start_member(client, broker, name, name) for client in apps.CLIENTS if client != "kafkajs"
    ]
    apart = start_member("kafkajs", broker, name, f"{name}-apart")
    wait_until_stable(broker, name, len(mixed))
    devices = [f"device-{number}" for number in range(20)]
    for device in devices:
        broker.cli("publish", f"{name}/{device}", device, check=True)
    wait_to_have(mixed, devices)
    wait_to_have([apart], devices)
    assert [len({it["partition"] for it in member.records}) for member in mixed] == [1] * 4


@every_client
def test_a_time_leads_to_the_first_record_since(broker, wire, topic, client):
    for first in (0, 10):
        times_ms = [1_700_000_000_000 + 1000 * number for number in range(first, first + 10)]
        wire.produce(topic, batch(numbered(first, first + 10), timestamps_ms=times_ms))
    (found,) = apps.run(client, broker, "seek", topic, 1_700_000_012_500)
    assert (found["offset"], found["payload"]) == (13, "13")


@every_client
def test_a_transactional_producer_fails_instead_of_hanging(broker, client):
    done = apps.attempt(client, broker, "transact", lines=["unused"])
    assert done.returncode > 0
    assert re.search("transactional ?id ?authorization|transactions are not", done.stderr, re.I)
