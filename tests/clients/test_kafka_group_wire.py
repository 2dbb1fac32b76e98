"""The group protocol request by request, in kafka-python's codec: every version, and fencing."""

from contextlib import closing

import kafka_client
import pytest
from apps import group_report
from broker import running, wait_for
from confluent_kafka import KafkaError
from kafka.protocol import admin, consumer, metadata
from kafka_client import Wire

wire, topic = kafka_client.wire, kafka_client.topic

VERSIONS = {
    "OffsetCommit": (1, 8),
    "OffsetFetch": (1, 8),
    "FindCoordinator": (0, 4),
    "JoinGroup": (0, 9),
    "Heartbeat": (0, 4),
    "LeaveGroup": (0, 5),
    "SyncGroup": (0, 5),
    "DescribeGroups": (0, 5),
    "ListGroups": (0, 5),
    "DeleteGroups": (0, 2),
    "OffsetDelete": (0, 0),
}


class Member:
    """Uses the version of each API that is nearest to `version`."""

    def __init__(self, wire, group, version=99, rebalance_timeout_ms=60_000):
        self.wire, self.group, self.version = wire, group, version
        self.id, self.generation, self.rebalance_timeout_ms = "", -1, rebalance_timeout_ms

    def start(self, api, **fields):
        module = next(it for it in (consumer, admin, metadata) if hasattr(it, f"{api}Request"))
        least, most = VERSIONS[api]
        version = max(least, min(self.version, most))
        request = getattr(module, f"{api}Request")(version=version, **fields)
        return self.wire.send(request, getattr(module, f"{api}Response"))

    def start_join(self, subscription=b"", session_timeout_ms=60_000):
        protocol = consumer.JoinGroupRequest.JoinGroupRequestProtocol
        receive = self.start(
            "JoinGroup",
            group_id=self.group,
            session_timeout_ms=session_timeout_ms,
            rebalance_timeout_ms=self.rebalance_timeout_ms,
            member_id=self.id,
            group_instance_id=None,
            protocol_type="consumer",
            protocols=[protocol(name="any", metadata=subscription)],
        )
        if not self.id and self.version >= 4:
            invitation = receive()
            if invitation.error_code != KafkaError.MEMBER_ID_REQUIRED:
                return lambda: invitation
            self.id = invitation.member_id
            return self.start_join(subscription, session_timeout_ms)

        def joined():
            response = receive()
            self.id, self.generation = response.member_id, response.generation_id
            return response

        return joined

    def _claim(self):
        return {"group_id": self.group, "member_id": self.id, "group_instance_id": None}

    def sync(self):
        share = consumer.SyncGroupRequest.SyncGroupRequestAssignment
        assignments = [share(member_id=self.id, assignment=b"mine")]
        fields = {"generation_id": self.generation, "assignments": assignments}
        return self.start("SyncGroup", **self._claim(), **fields)()

    def heartbeat(self):
        return self.start("Heartbeat", **self._claim(), generation_id=self.generation)().error_code

    def commit(self, topic, offset):
        topic_class = consumer.OffsetCommitRequest.OffsetCommitRequestTopic
        part = topic_class.OffsetCommitRequestPartition(
            partition_index=0, committed_offset=offset, committed_metadata="note"
        )
        fields = {"generation_id_or_member_epoch": self.generation, **self._claim()}
        topics = [topic_class(name=topic, partitions=[part])]
        return (
            self.start("OffsetCommit", topics=topics, **fields)().topics[0].partitions[0].error_code
        )

    def committed(self, topic):
        request = consumer.OffsetFetchRequest
        if self.version < 8:
            topics = [request.OffsetFetchRequestTopic(name=topic, partition_indexes=[0])]
            found = self.start("OffsetFetch", group_id=self.group, topics=topics)()
        else:
            groups = [request.OffsetFetchRequestGroup(group_id=self.group, topics=None)]
            (found,) = self.start("OffsetFetch", groups=groups)().groups
        return [
            (it.committed_offset, it.metadata) for each in found.topics for it in each.partitions
        ]

    def delete_offset(self, topic):
        topic_class = consumer.OffsetDeleteRequest.OffsetDeleteRequestTopic
        part = topic_class.OffsetDeleteRequestPartition(partition_index=0)
        topics = [topic_class(name=topic, partitions=[part])]
        response = self.start("OffsetDelete", group_id=self.group, topics=topics)()
        return response.error_code or response.topics[0].partitions[0].error_code

    def leave(self):
        identity = consumer.LeaveGroupRequest.MemberIdentity(
            member_id=self.id, group_instance_id=None
        )
        fields = {"group_id": self.group, "member_id": self.id, "members": [identity]}
        return self.start("LeaveGroup", **fields)().error_code

    def delete_group(self):
        return self.start("DeleteGroups", groups_names=[self.group])().results[0].error_code


def subscription(topic):
    return b"\0\0\0\0\0\1" + len(topic).to_bytes(2) + topic.encode() + b"\xff" * 4


@pytest.fixture
def other(broker):
    with closing(Wire(broker)) as wire:
        yield wire


@pytest.mark.parametrize("version", range(10))
def test_a_groups_whole_life_in_every_version(broker, wire, topic, version):
    member = Member(wire, topic, version)
    found = member.start("FindCoordinator", key=topic, key_type=0, coordinator_keys=[topic])()
    assert (found.coordinators[0] if version >= 4 else found).port == broker.port

    joined = member.start_join(subscription(topic))()
    assert (joined.error_code, joined.leader, joined.protocol_name) == (0, member.id, "any")
    assert [(it.member_id, it.metadata) for it in joined.members] == [
        (member.id, subscription(topic))
    ]
    assert (member.sync().assignment, member.heartbeat()) == (b"mine", 0)
    assert (member.commit(topic, 42), member.committed(topic)) == (0, [(42, "note")])

    (group,) = member.start("DescribeGroups", groups=[topic])().groups
    assert (group.group_state, group.protocol_type, group.protocol_data) == (
        "Stable",
        "consumer",
        "any",
    )
    assert [(it.client_host, it.member_assignment) for it in group.members] == [
        ("/127.0.0.1", b"mine")
    ]
    listed = member.start("ListGroups", states_filter=["stable"], types_filter=["classic"])()
    assert topic in [it.group_id for it in listed.groups]

    assert member.delete_offset(topic) == KafkaError.GROUP_SUBSCRIBED_TO_TOPIC
    assert member.delete_group() == KafkaError.NON_EMPTY_GROUP
    assert (member.leave(), member.heartbeat()) == (0, KafkaError.UNKNOWN_MEMBER_ID)
    assert member.delete_offset(topic) == 0 and (42, "note") not in member.committed(topic)
    assert [member.delete_group() for _ in range(2)] == [0, KafkaError.GROUP_ID_NOT_FOUND]
    assert member.start("DescribeGroups", groups=[topic])().groups[0].group_state == "Dead"


def test_a_stale_generation_is_fenced_also_after_a_kill(own_broker, name):
    own_broker.create("stream", name)
    with closing(Wire(own_broker)) as wire:
        member = Member(wire, name)
        for _ in range(2):
            member.start_join()()
            member.sync()
        assert (member.generation, member.commit(name, 1)) == (2, 0)
    own_broker.restart(3)
    with closing(Wire(own_broker)) as member.wire:
        assert member.heartbeat() == 0
        member.generation = 1
        codes = [member.heartbeat(), member.sync().error_code, member.commit(name, 2)]
        assert codes == [KafkaError.ILLEGAL_GENERATION] * 3
        assert member.committed(name) == [(1, "note")]


def test_a_member_that_does_not_rejoin_in_time_is_left_behind(wire, other, topic):
    slow, prompt = (Member(it, topic, rebalance_timeout_ms=1000) for it in (wire, other))
    slow.start_join()()
    slow.sync()
    receive = prompt.start_join()
    wait_for(slow.heartbeat, "the rebalance to start")
    assert [it.member_id for it in receive().members] == [prompt.id]
    assert [slow.heartbeat(), slow.commit(topic, 1)] == [KafkaError.UNKNOWN_MEMBER_ID] * 2


def test_a_newcomer_that_hangs_up_is_not_waited_for(broker, wire, other, topic):
    stays = Member(wire, topic)
    stays.start_join()()
    stays.sync()
    Member(other, topic).start_join()
    wait_for(stays.heartbeat, "the rebalance to start")
    other.close()
    wait_for(lambda: len(group_report(broker, topic)["members"]) == 1, "the newcomer to go")
    assert [it.member_id for it in stays.start_join()().members] == [stays.id]


def test_the_broker_stops_cleanly_while_a_join_waits(name):
    with running(2) as broker:
        first, second = (Member(Wire(broker), name) for _ in range(2))
        first.start_join()()
        first.sync()
        receive = second.start_join()
        wait_for(first.heartbeat, "the rebalance to start")
    assert receive().error_code == KafkaError.COORDINATOR_NOT_AVAILABLE
    first.wire.close(), second.wire.close()


def test_a_bad_join_has_its_code_and_leaves_no_group(broker, wire, name):
    for group, terms, code in [
        ("", {}, KafkaError.INVALID_GROUP_ID),
        ("g" * 1025, {}, KafkaError.INVALID_GROUP_ID),
        (name, {"session_timeout_ms": 99}, KafkaError.INVALID_SESSION_TIMEOUT),
        (name, {"session_timeout_ms": -1}, KafkaError.INVALID_SESSION_TIMEOUT),
        (name, {"subscription": bytes(1 << 20)}, KafkaError.MSG_SIZE_TOO_LARGE),
    ]:
        assert Member(wire, group).start_join(**terms)().error_code == code
        assert not group_report(broker, group)
