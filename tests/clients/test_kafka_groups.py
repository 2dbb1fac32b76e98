"""Kafka groups with librdkafka: cooperative and static members, timeouts, and stored offsets."""

import time
from contextlib import ExitStack

import kafka_client
import pytest
from apps import group_report
from broker import PATIENCE_S, running, wait_for
from confluent_kafka import KafkaError, KafkaException, TopicPartition
from kafka_client import Librdkafka, batch
from streams import admin

rdkafka, wire, topic = kafka_client.rdkafka, kafka_client.wire, kafka_client.topic

INVALID_OFFSET = -1001


class Member:
    """A subscribed consumer that notes what it gains and loses, as `+0` and `-0`."""

    def __init__(self, rdkafka, name, **options):
        self.changes, self.errors = [], []
        options = {"group_id": name, "heartbeat_interval_ms": 50, **options}
        self.consumer = rdkafka.consumer(**options)
        self.consumer.subscribe([name], on_assign=self._note("+"), on_revoke=self._note("-"))

    def _note(self, sign):
        return lambda _, parts: self.changes.extend(f"{sign}{it.partition}" for it in parts)

    def poll(self):
        if (record := self.consumer.poll(0)) is not None and record.error():
            self.errors.append(record.error())

    @property
    def share(self):
        return {it.partition for it in self.consumer.assignment()}


def poll_until(members, condition, what):
    wait_for(lambda: not any([it.poll() for it in members]) and condition(), what)


def share_out(members, *sizes):
    poll_until(members, lambda: [len(it.share) for it in members] == list(sizes), f"shares {sizes}")


def commit(consumer, topic, offset, partition=0, **fields):
    offsets = [TopicPartition(topic, partition, offset, **fields)]
    (result,) = consumer.commit(offsets=offsets, asynchronous=False)
    assert result.error is None


def committed(consumer, topic, partition=0):
    return consumer.committed([TopicPartition(topic, partition)], PATIENCE_S)[0]


@pytest.fixture
def four(broker, name):
    """The name of a stream with four partitions, and of its group."""
    return broker.create("stream", name, partitions=4)["name"]


@pytest.mark.parametrize(("strategy", "lost"), [("range", 4), ("cooperative-sticky", 2)])
def test_an_eager_member_gives_up_everything_and_a_cooperative_one_only_what_moves(
    rdkafka, four, strategy, lost
):
    first = Member(rdkafka, four, partition_assignment_strategy=strategy)
    share_out([first], 4)
    second = Member(rdkafka, four, partition_assignment_strategy=strategy)
    share_out([first, second], 2, 2)
    assert first.share | second.share == {0, 1, 2, 3}
    assert len([change for change in first.changes if change[0] == "-"]) == lost


def test_a_static_member_comes_back_to_its_share_and_nobody_notices(broker, rdkafka, four):
    with ExitStack() as cleanup:
        stays = Member(rdkafka, four, group_instance_id="stays")
        goes = Member(Librdkafka(broker, cleanup), four, group_instance_id="goes")
        share_out([stays, goes], 2, 2)
        before = (goes.share, list(stays.changes), group_report(broker, four)["generation"])
    returns = Member(rdkafka, four, group_instance_id="goes")
    share_out([stays, returns], 2, 2)
    assert (returns.share, stays.changes, group_report(broker, four)["generation"]) == before


def test_a_second_static_member_of_one_name_fences_the_first(rdkafka, four):
    first = Member(rdkafka, four, group_instance_id="one")
    share_out([first], 4)
    second = Member(rdkafka, four, group_instance_id="one")
    share_out([second], 4)
    poll_until([first], lambda: first.errors, "the first to be told")
    assert first.errors[0].code() == KafkaError._FATAL and "fenced" in first.errors[0].str()


def test_added_partitions_are_assigned(broker, rdkafka, four):
    member = Member(rdkafka, four, topic_metadata_refresh_interval_ms=100)
    share_out([member], 4)
    broker.cli("stream", "update", four, "--partitions", "6", check=True)
    share_out([member], 6)


def test_a_member_with_no_assignor_in_common_is_refused_and_disturbs_nobody(rdkafka, four):
    first = Member(rdkafka, four, partition_assignment_strategy="range")
    share_out([first], 4)
    second = Member(rdkafka, four, partition_assignment_strategy="roundrobin")
    poll_until([first, second], lambda: second.errors, "the refusal")
    assert second.errors[0].code() == KafkaError.INCONSISTENT_GROUP_PROTOCOL
    assert len(first.changes) == 4


def test_an_outsider_commits_only_while_the_group_has_no_members(rdkafka, four):
    outsider = rdkafka.consumer(group_id=four)
    commit(outsider, four, 7)
    share_out([Member(rdkafka, four)], 4)
    with pytest.raises(KafkaException, match="UNKNOWN_MEMBER_ID"):
        commit(outsider, four, 8)
    assert committed(outsider, four).offset == 7


def test_a_refused_offset_has_its_code_and_changes_nothing(rdkafka, topic):
    consumer = rdkafka.consumer(group_id=topic)
    # This client sends the string's closing zero too.
    commit(consumer, topic, 1, metadata="m" * 4095)
    with pytest.raises(KafkaException, match="OFFSET_METADATA_TOO_LARGE"):
        commit(consumer, topic, 2, metadata="m" * 4096)
    with pytest.raises(KafkaException, match="UNKNOWN_TOPIC_OR_PART"):
        commit(consumer, topic, 2, partition=1)
    assert committed(consumer, topic).offset == 1


def test_offsets_go_with_their_stream(broker, rdkafka, topic):
    consumer = rdkafka.consumer(group_id=topic)
    commit(consumer, topic, 5)
    broker.delete("stream", topic)
    broker.create("stream", topic)
    assert committed(consumer, topic).offset == INVALID_OFFSET


def test_offsets_and_deletions_survive_kills_with_other_shard_counts(own_broker, name):
    own_broker.create("stream", name, partitions=3)
    groups = [f"group-{number}" for number in range(12)]
    with ExitStack() as cleanup:
        for number, group in enumerate(groups):
            consumer = Librdkafka(own_broker, cleanup).consumer(group_id=group)
            commit(consumer, name, 100, number % 3)
            commit(consumer, name, number, number % 3, metadata=f"né {number}")
    client = admin(own_broker)
    client.delete_consumer_groups(groups[:1])[groups[0]].result()
    for shards in (5, 1):
        own_broker.restart(shards)
        with ExitStack() as cleanup:
            clients = Librdkafka(own_broker, cleanup)
            found = [
                committed(clients.consumer(group_id=group), name, number % 3)
                for number, group in enumerate(groups)
            ]
        expected = [(INVALID_OFFSET, None)] + [(it, f"né {it}") for it in range(1, 12)]
        assert [(it.offset, it.metadata) for it in found] == expected


def test_a_restart_of_the_broker_causes_no_rebalance(own_broker, name):
    own_broker.create("stream", name, partitions=4)
    with ExitStack() as cleanup:
        members = [Member(Librdkafka(own_broker, cleanup), name) for _ in range(2)]
        share_out(members, 2, 2)
        before = [list(it.changes) for it in members], group_report(own_broker, name)["generation"]
        for offset, end in enumerate([own_broker.kill, own_broker.stop], 1):
            end()
            own_broker.start(3)
            for member in members:
                commit(member.consumer, name, offset, min(member.share))
                member.poll()
        assert (
            [it.changes for it in members],
            group_report(own_broker, name)["generation"],
        ) == before


def test_members_that_start_together_are_in_one_generation(rdkafka, four):
    members = [Member(rdkafka, four) for _ in range(4)]
    share_out(members, 1, 1, 1, 1)
    assert [len(it.changes) for it in members] == [1] * 4


def test_a_longer_join_delay_waits_for_a_latecomer(name):
    with running(2, "--group-join-delay", "3s") as broker, ExitStack() as cleanup:
        broker.create("stream", name, partitions=4)
        members = [Member(Librdkafka(broker, cleanup), name)]
        poll_until(members, lambda: (group_report(broker, name) or {}).get("members"), "a join")
        time.sleep(1)
        members.append(Member(Librdkafka(broker, cleanup), name))
        share_out(members, 2, 2)
        assert group_report(broker, name)["generation"] == 1


def test_offsets_expire_only_once_their_group_has_been_without_members(name):
    with running(2, "--offsets-retention", "1s") as broker:
        broker.create("stream", name, partitions=4)
        with ExitStack() as cleanup:
            clients = Librdkafka(broker, cleanup)
            member = Member(clients, name)
            share_out([member], 4)
            commit(member.consumer, name, 3)
            commit(clients.consumer(group_id="later"), name, 3)
            wait_for(lambda: not group_report(broker, "later"), "an idle group to expire")
            assert committed(member.consumer, name).offset == 3
            left_at = time.monotonic()
        wait_for(lambda: not group_report(broker, name), "the group to expire")
        assert time.monotonic() - left_at > 0.9


def test_a_read_committed_member_resumes_at_its_groups_offset(rdkafka, wire, topic):
    wire.produce(topic, batch([b"read", b"unread"]))
    consumer = rdkafka.consumer(group_id=topic, isolation_level="read_committed")
    commit(consumer, topic, 1)
    consumer.subscribe([topic])
    assert consumer.poll(PATIENCE_S).value() == b"unread"
