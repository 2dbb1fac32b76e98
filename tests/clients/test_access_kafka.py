"""What a user's rules allow and deny in Kafka."""

import tenants
from broker import PATIENCE_S
from confluent_kafka import ConsumerGroupTopicPartitions, KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import (
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewPartitions,
    NewTopic,
    OffsetSpec,
)
from kafka_client import batch, produce, take, values
from secured import EVERYTHING
from tenants import ready

broker, space, clients = tenants.broker, tenants.space, tenants.clients

TOPIC_DENIED = KafkaError.TOPIC_AUTHORIZATION_FAILED
GROUP_DENIED = KafkaError.GROUP_AUTHORIZATION_FAILED


def end_offset(space, stream):
    return space.show("stream", stream)["partition_stats"][0]["end_offset"]


def code_of(futures):
    """How the one item of an administrator's request has ended."""
    (future,) = futures.values()
    try:
        future.result(PATIENCE_S)
    except KafkaException as error:
        return error.args[0].code()
    return 0


def test_producing_needs_the_right_to_publish_to_the_streams_topic(space, clients):
    for stream in ["users.ann", "users.bob"]:
        space.create("stream", stream)
    producer = clients.producer(space.user("ann", publish=["users/%u"], consume=["*"]))
    assert produce(producer, "users.bob", [b"no"])[0].error().code() == TOPIC_DENIED
    assert produce(producer, "users.ann", [b"yes"])[0].error() is None
    assert (end_offset(space, "users.ann"), end_offset(space, "users.bob")) == (1, 0)


def test_a_denied_batch_without_acks_is_dropped_and_the_connection_stays(space, clients):
    for stream in "ab":
        space.create("stream", stream)
    wire = clients.wire(space.user("ann", publish=["a"]))
    wire.start_produce("b", batch([b"no"]), acks=0)
    assert wire.produce("a", batch([b"yes"])) == (0, 0)
    assert end_offset(space, "b") == 0


def test_a_denial_does_not_tell_whether_the_topic_exists(space, clients):
    space.create("stream", "there")
    user = space.user("ann")
    wire, admin = clients.wire(user), clients.admin(user)
    for topic in "there", "missing":
        assert wire.produce(topic, batch([b"no"])) == (TOPIC_DENIED, -1)
        assert wire.fetch(topic, 0)[0].error_code == TOPIC_DENIED
        assert admin.list_topics(topic, PATIENCE_S).topics[topic].error.code() == TOPIC_DENIED


def test_a_record_is_steered_only_where_its_producer_may_publish(space, clients):
    space.create("stream", "out", allow_publish_to=True)
    space.create("queue", "all", "#")
    producer = clients.producer(space.user("ann", publish=["out", "a"]))

    def steered(topic):
        record = {"value": b"", "headers": [("x-publish-to", topic), ("x-retain", "true")]}
        return produce(producer, "out", [record])[0].error()

    assert [steered(topic).code() for topic in ["b", "$queue/all"]] == [TOPIC_DENIED] * 2
    assert steered("a") is None
    assert (end_offset(space, "out"), ready(space, "all")) == (1, 1)


def test_a_topic_that_has_an_owner_takes_no_other_producer(space, clients):
    space.create("stream", "orders.new")
    owner = clients.producer(space.user("shop", owns_topics=["orders"]))
    other = clients.wire(space.user("ann", **EVERYTHING))
    assert other.produce("orders.new", batch([b"no"])) == (TOPIC_DENIED, -1)
    assert produce(owner, "orders.new", [b"yes"])[0].offset() == 0


def test_reading_needs_the_right_to_consume_the_stream(space, clients):
    user = space.user("ann", publish=["#"], subscribe=["#"], consume=["stream:a"])
    wire, admin = clients.wire(user), clients.admin(user)
    for stream in "ab":
        space.create("stream", stream)
        wire.produce(stream, batch([b"record"]))
    assert values(wire.fetch("a", 0)[0]) == [b"record"]
    (denied,) = wire.fetch("b", 0)
    assert (denied.error_code, denied.high_watermark, values(denied)) == (TOPIC_DENIED, -1, [])
    assert clients.consumer(user, "b").poll(PATIENCE_S).error().code() == TOPIC_DENIED
    ends = [admin.list_offsets({TopicPartition(it, 0): OffsetSpec.latest()}) for it in "ab"]
    assert [code_of(end) for end in ends] == [0, TOPIC_DENIED]


def test_a_list_has_only_the_topics_that_the_user_has_some_right_to(space, clients):
    for stream in ["read", "written", "managed", "hidden"]:
        space.create("stream", stream)
    user = space.user("ann", consume=["read"], publish=["written"], manage=["managed"])
    listed = clients.admin(user).list_topics(timeout=PATIENCE_S).topics
    assert sorted(listed) == ["managed", "read", "written"]


def test_creating_a_topic_by_producing_needs_manage(space, clients):
    producer = clients.producer(space.user("ann", publish=["#"], manage=["mine"]))
    assert produce(producer, "mine", [b"yes"])[0].error() is None
    assert producer.list_topics("other", PATIENCE_S).topics["other"].error.code() == TOPIC_DENIED
    assert [it["name"] for it in space.api("GET", "streams")["items"]] == ["mine"]


def test_administering_a_topic_needs_manage(space, clients):
    space.create("stream", "theirs")
    admin = clients.admin(space.user("ann", **EVERYTHING | {"manage": ["stream:mine"]}))
    entry = ConfigEntry("retention.ms", "1000", incremental_operation=AlterConfigOpType.SET)
    for topic, expected in [("theirs", TOPIC_DENIED), ("mine", 0)]:
        resource = ConfigResource("topic", topic, incremental_configs=[entry])
        assert code_of(admin.create_topics([NewTopic(topic, 1)])) == expected
        assert code_of(admin.create_partitions([NewPartitions(topic, 2)])) == expected
        assert code_of(admin.incremental_alter_configs([resource])) == expected
        assert code_of(admin.delete_records([TopicPartition(topic, 0, 0)])) == expected
        assert code_of(admin.delete_topics([topic])) == expected
    theirs = space.show("stream", "theirs")
    assert (theirs["partitions"], theirs["retention_ms"]) == (1, None)


def test_joining_a_group_needs_its_rule(space, clients):
    space.create("stream", "orders")
    user = space.user("ann", publish=["orders"], consume=["stream:orders", "group:%u.*"])
    clients.wire(user).produce("orders", batch([b"record"]))
    denied, allowed = (
        clients.consumer(user, group_id=group, auto_offset_reset="earliest")
        for group in ["bob.billing", "ann.billing"]
    )
    for consumer in denied, allowed:
        consumer.subscribe(["orders"])
    assert denied.poll(PATIENCE_S).error().code() == GROUP_DENIED
    allowed.commit(take(allowed, 1)[0], asynchronous=False)
    assert [it["name"] for it in space.api("GET", "groups")["items"]] == ["ann.billing"]


def commit(admin, group, topic):
    offsets = ConsumerGroupTopicPartitions(group, [TopicPartition(topic, 0, 0)])
    (future,) = admin.alter_consumer_group_offsets([offsets]).values()
    error = future.result(PATIENCE_S).topic_partitions[0].error
    return error.code() if error else 0


def test_another_users_group_is_neither_seen_nor_changed(space, clients):
    space.create("stream", "orders")
    root = clients.admin(space.user("root", **EVERYTHING))
    admin = clients.admin(space.user("ann", consume=["stream:*", "group:mine"]))
    assert (commit(root, "theirs", "orders"), commit(admin, "mine", "orders")) == (0, 0)
    listed = admin.list_consumer_groups().result(PATIENCE_S).valid
    assert [it.group_id for it in listed] == ["mine"]
    assert commit(admin, "theirs", "orders") == GROUP_DENIED
    offsets = admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions("theirs")])
    assert code_of(offsets) == GROUP_DENIED
    assert code_of(admin.describe_consumer_groups(["theirs"])) == GROUP_DENIED
    assert code_of(admin.delete_consumer_groups(["theirs"])) == GROUP_DENIED


def test_a_group_commits_only_in_streams_that_its_user_may_consume(space, clients):
    space.create("stream", "orders")
    admin = clients.admin(space.user("ann", consume=["group:*"]))
    assert commit(admin, "mine", "orders") == TOPIC_DENIED


def test_a_deleted_user_is_disconnected(space, clients):
    wire = clients.wire(space.user("ann"))
    space.api("DELETE", "users/ann")
    assert wire.socket.recv(1) == b""
