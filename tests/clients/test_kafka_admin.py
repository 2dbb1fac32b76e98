"""Kafka's admin APIs with librdkafka, and the broker's flags for Kafka clients."""

import kafka_client
import pytest
from broker import PATIENCE_S, running, wait_for
from confluent_kafka import (
    ConsumerGroupState,
    ConsumerGroupTopicPartitions,
    KafkaError,
    KafkaException,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import (
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewPartitions,
    NewTopic,
    OffsetSpec,
)
from kafka_client import batch, produce
from streams import admin, alter_topic, create_topic

rdkafka, wire, topic = kafka_client.rdkafka, kafka_client.wire, kafka_client.topic

pytestmark = pytest.mark.filterwarnings("ignore:alter_configs has been deprecated")


@pytest.fixture
def client(broker):
    return admin(broker)


def result(futures):
    (future,) = futures.values()
    return future.result(PATIENCE_S)


def refusal(futures):
    with pytest.raises(KafkaException) as raised:
        result(futures)
    return raised.value.args[0].code(), raised.value.args[0].str()


def configs(client, name, kind="topic"):
    return result(client.describe_configs([ConfigResource(kind, name)]))


def own_configs(client, topic):
    return {name: it.value for name, it in configs(client, topic).items() if not it.is_default}


def partitions(client, topic):
    return len(result(client.describe_topics(TopicCollection([topic]))).partitions)


def test_a_topic_is_created_grown_and_deleted(broker, client, name):
    result(client.create_topics([NewTopic(name, 3, config={"retention.ms": "3600000"})]))
    assert refusal(client.create_topics([NewTopic(name, 3)]))[0] == KafkaError.TOPIC_ALREADY_EXISTS
    shown = broker.show("stream", name)
    assert (shown["partitions"], shown["retention_ms"], shown["filters"]) == (3, 3_600_000, [name])
    result(client.create_partitions([NewPartitions(name, 5)]))
    code, _ = refusal(client.create_partitions([NewPartitions(name, 4)]))
    assert (code, partitions(client, name)) == (KafkaError.INVALID_PARTITIONS, 5)
    result(client.delete_topics([name]))
    assert name not in client.list_topics(timeout=PATIENCE_S).topics
    assert refusal(client.delete_topics([name]))[0] == KafkaError.UNKNOWN_TOPIC_OR_PART


def test_validating_changes_nothing(client, topic):
    result(client.create_topics([NewTopic(f"{topic}-2", 3)], validate_only=True))
    result(client.create_partitions([NewPartitions(topic, 2)], validate_only=True))
    resource = ConfigResource("topic", topic, {"retention.ms": "5"})
    result(client.alter_configs([resource], validate_only=True))
    assert f"{topic}-2" not in client.list_topics(timeout=PATIENCE_S).topics
    assert (partitions(client, topic), own_configs(client, topic)) == (1, {})


def test_each_bad_topic_is_refused_by_name_and_the_good_one_is_made(client, name):
    bad = {
        NewTopic("a b", 1): (KafkaError.TOPIC_EXCEPTION, '"a b"'),
        NewTopic(f"{name}-1", 10_001): (KafkaError.INVALID_PARTITIONS, "10001"),
        NewTopic(f"{name}-2", 1, replica_assignment=[[7]]): (
            KafkaError.INVALID_REPLICA_ASSIGNMENT,
            "[0]",
        ),
    }.items()
    for number, (key, value) in enumerate(
        {"retention.hours": "1", "cleanup.policy": "shred", "remote.storage.enable": "true"}.items()
    ):
        wanted = NewTopic(f"{name}-c{number}", 1, config={key: value})
        bad = [*bad, (wanted, (KafkaError.INVALID_CONFIG, key))]
    futures = client.create_topics([wanted for wanted, _ in bad] + [NewTopic(name, 1)])
    for wanted, (code, word) in bad:
        error = futures[wanted.topic].exception(PATIENCE_S).args[0]
        assert error.code() == code and word in error.str()
    futures[name].result(PATIENCE_S)
    assert [it for it in client.list_topics(timeout=PATIENCE_S).topics if name in it] == [name]


def test_replication_is_accepted_with_a_warning(broker, client, rdkafka, name):
    result(client.create_topics([NewTopic(name, 1, 3, config={"min.insync.replicas": "2"})]))
    assert produce(rdkafka.producer(acks="all"), name, [b"one copy"])[0].error() is None
    (line,) = wait_for(
        lambda: [it for it in broker.log.splitlines() if name in it and "WARN" in it], "a warning"
    )
    assert "replication factor 3" in line and "min.insync.replicas 2" in line


def test_altering_replaces_kafkas_configs_and_leaves_our_own(broker, client, name):
    create_topic(broker, name, retention_ms=5000, trifurca_key_level=2)
    result(client.alter_configs([ConfigResource("topic", name, {"segment.bytes": "1000"})]))
    assert own_configs(client, name) == {"segment.bytes": "1000", "trifurca.key.level": "2"}


def test_altering_incrementally_changes_all_that_it_names_or_nothing(broker, client, name):
    def alter(*edits):
        entries = [
            ConfigEntry(key, value, incremental_operation=AlterConfigOpType[operation])
            for operation, key, value in edits
        ]
        resource = ConfigResource("topic", name, incremental_configs=entries)
        return client.incremental_alter_configs([resource])

    create_topic(broker, name, retention_ms=5000, retention_bytes=9000)
    result(alter(("APPEND", "cleanup.policy", "compact"), ("DELETE", "retention.ms", None)))
    code, reason = refusal(alter(("SET", "retention.bytes", "1"), ("SET", "segment.ms", "soon")))
    assert code == KafkaError.INVALID_CONFIG and "segment.ms" in reason and '"soon"' in reason
    now = {key: it.value for key, it in configs(client, name).items()}
    assert [now[key] for key in ("cleanup.policy", "retention.ms", "retention.bytes")] == [
        "compact,delete",
        "-1",
        "9000",
    ]
    result(alter(("SUBTRACT", "cleanup.policy", "delete")))
    assert broker.show("stream", name)["cleanup"] == "compact"


def test_configs_survive_a_kill(own_broker, name):
    create_topic(own_broker, name, compression_type="zstd")
    alter_topic(own_broker, name, message_timestamp_type="LogAppendTime")
    own_broker.restart(1)
    expected = {"compression.type": "zstd", "message.timestamp.type": "LogAppendTime"}
    assert own_configs(admin(own_broker), name) == expected


def test_a_topics_own_limit_on_batches_holds(broker, wire, name):
    create_topic(broker, name, max_message_bytes=1000)
    assert wire.produce(name, batch([bytes(1000)])) == (KafkaError.MSG_SIZE_TOO_LARGE, -1)
    assert wire.produce(name, batch([bytes(900)])) == (0, 0)


def test_the_cluster_is_one_broker_whose_configs_are_read_only(broker, client):
    cluster = client.describe_cluster().result(PATIENCE_S)
    nodes = [(it.id, f"{it.host}:{it.port}") for it in [cluster.controller, *cluster.nodes]]
    assert nodes == [(0, broker.address)] * 2
    assert configs(client, "0", "broker")["num.partitions"].is_read_only
    code, reason = refusal(
        client.alter_configs([ConfigResource("broker", "0", {"num.partitions": "2"})])
    )
    assert code == KafkaError.INVALID_CONFIG and "num.partitions" in reason


def test_offsets_are_listed_for_each_kind_of_place(client, wire, topic):
    wire.produce(topic, batch([b"a", b"b", b"c"], timestamps_ms=[1000, 3000, 2000]))
    specs = [OffsetSpec.earliest(), OffsetSpec.max_timestamp(), OffsetSpec.latest()]
    found = [result(client.list_offsets({TopicPartition(topic, 0): it})).offset for it in specs]
    assert found == [0, 1, 3]


def test_a_group_is_listed_described_moved_and_deleted(client, rdkafka, wire, topic):
    def place(offset):
        return [ConsumerGroupTopicPartitions(topic, [TopicPartition(topic, 0, offset)])]

    def listed(state):
        groups = client.list_consumer_groups(states={state}).result(PATIENCE_S).valid
        return topic in [it.group_id for it in groups]

    wire.produce(topic, batch([b"a", b"b"]))
    result(client.alter_consumer_group_offsets(place(1)))
    consumer = rdkafka.consumer(group_id=topic, client_id="reader")
    consumer.subscribe([topic])
    assert consumer.poll(PATIENCE_S).value() == b"b"
    (member,) = result(client.describe_consumer_groups([topic])).members
    assert (member.client_id, member.assignment.topic_partitions) == (
        "reader",
        [TopicPartition(topic, 0)],
    )
    assert listed(ConsumerGroupState.STABLE) and not listed(ConsumerGroupState.EMPTY)
    assert refusal(client.delete_consumer_groups([topic]))[0] == KafkaError.NON_EMPTY_GROUP
    consumer.close()
    stored = result(client.list_consumer_group_offsets([ConsumerGroupTopicPartitions(topic)]))
    assert [(it.topic, it.offset) for it in stored.topic_partitions] == [(topic, 1)]
    result(client.delete_consumer_groups([topic]))
    assert not listed(ConsumerGroupState.EMPTY)


def test_the_flags_give_topics_their_defaults_and_the_broker_its_address(name):
    flags = ["--default-partitions", "3", "--default-retention", "2h", "--advertise", "localhost"]
    with running(2, *flags, "--no-auto-create-topics") as broker:
        client = admin(broker)
        cluster = client.list_topics(name, PATIENCE_S)
        assert cluster.topics[name].error.code() == KafkaError.UNKNOWN_TOPIC_OR_PART
        assert (cluster.brokers[0].host, cluster.brokers[0].port) == ("localhost", broker.port)
        result(client.create_topics([NewTopic(name)]))
        assert partitions(client, name) == 3
        assert configs(client, name)["retention.ms"].value == "7200000"
