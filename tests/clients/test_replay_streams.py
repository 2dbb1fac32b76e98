"""A stream as the source of a replay, which needs no replay log."""

import time

import pytest
from broker import PATIENCE_S
from parties import KafkaProducer, dotted, numbered, payloads
from queues import api_error, three_shards
from replays import replay, start_replay, take_everything

pytestmark = three_shards


@pytest.mark.parametrize("way", ["api", "cli", "amqp", "mqtt"])
def test_routed_records_are_matched_and_resent_under_their_own_topics(broker, queues, name, way):
    broker.create("stream", name, f"{name}/#")
    for region in ["eu", "us", "eu"]:
        queues.send(f"{name}/{region}", region.encode(), headers={"mine": "kept"}, type="order")
    queue = broker.create("queue", name, f"{name}/eu")["name"]
    if way == "api":
        start_replay(queues, queue, stream=name)
    elif way == "cli":
        queues.cli("replay", queue, "--from", "beginning", "--stream", name)
    else:
        queues.consume(queue, way, replay_from="beginning", replay_stream=name).take(2)
        queues.close()
    for message in queues.take(queue, 2):
        assert (message.topic, message.payload) == (f"{name}/eu", b"eu")
        assert (message.headers["mine"], message.native[1].type) == ("kept", "order")


def test_amqp_headers_keep_their_types(broker, queues, name):
    broker.create("stream", name, f"{name}/#")
    headers = {"number": 1, "table": {"flag": True}}
    queues.send(f"{name}/a", b"typed", headers=headers)
    queue = broker.create("queue", name, f"{name}/a")["name"]
    start_replay(queues, queue, stream=name)
    got = queues.take(queue, 1)[0].native[1].headers
    added = {"x-topic", "x-key", "x-timestamp-ms"}
    assert {name: value for name, value in got.items() if name not in added} == headers


@pytest.mark.parametrize("codec", ["none", "gzip", "snappy", "lz4", "zstd"])
def test_produced_batches_are_unpacked_in_each_partitions_order(broker, queues, name, codec):
    broker.create("stream", dotted(f"{name}/orders"), partitions=4)
    kafka = queues.connect(KafkaProducer, **{"compression.type": codec, "batch.num.messages": 100})
    sent = [[b"%d %d" % (index, number) * 9 for number in range(250)] for index in range(4)]
    for index, values in enumerate(sent):
        kafka.publish(f"{name}/orders", *values, partition=index)
    queue = broker.create("queue", name, f"{name}/+")["name"]
    progress = replay(queues, queue, stream=dotted(f"{name}/orders"))
    assert (progress["scanned"], progress["total"], progress["resent"]) == (1000, 1000, 1000)
    got = take_everything(queues, queue)
    assert [[it for it in got if it.startswith(b"%d" % index)] for index in range(4)] == sent


def test_partitions_are_merged_by_time(broker, queues, name):
    broker.create("stream", name, partitions=3)
    kafka, now_ms = queues.connect(KafkaProducer), int(time.time() * 1000)
    for number in range(12):
        kafka.publish(name, b"%d" % number, partition=number * 2 % 3, timestamp=now_ms + number)
    replay(queues, queues.declare(), stream=name)
    assert take_everything(queues, name) == numbered(0, 12)


@pytest.mark.parametrize("start", ["2026-01-01T00:00:06Z", "m6"], ids=["time", "id"])
def test_a_start_may_lie_inside_compressed_batches(broker, queues, name, start):
    broker.create("stream", name, partitions=2)
    kafka = queues.connect(KafkaProducer, **{"compression.type": "zstd", "linger.ms": 1000})
    for number in range(12):
        fields = {"timestamp": (1_767_225_600 + number) * 1000, "partition": number % 2}
        headers = {"x-message-id": f"m{number}"}
        kafka.producer.produce(name, b"%d" % number, headers=headers, **fields)
    assert kafka.producer.flush(PATIENCE_S) == 0
    replay(queues, queues.declare(), start, stream=name)
    assert sorted(take_everything(queues, name), key=int) == numbered(6, 12)


def test_a_backlog_of_produced_and_routed_messages_comes_once(broker, queues, publisher, name):
    broker.create("stream", name, name)
    publisher.publish(name, *numbered(0, 5), headers={"mine": "kept"})
    queue = queues.declare()
    publisher.publish(name, *numbered(5, 10), headers={"mine": "kept"})
    replay(queues, queue, stream=name)
    assert take_everything(queues, queue) == numbered(0, 10)


def test_a_producers_x_topic_does_not_steer_a_replay(broker, queues, name):
    broker.create("stream", name)
    queues.connect(KafkaProducer).publish(name, b"body", headers={"x-topic": f"{name}-other"})
    own, other = queues.declare(), queues.declare("-other")
    assert [replay(queues, it, stream=name)["resent"] for it in [own, other]] == [1, 0]


def test_an_empty_stream_is_done_at_once_and_a_missing_source_is_named(broker, queues, name):
    queue = queues.declare()
    with api_error(404, name):
        start_replay(queues, queue, stream=name)
    with api_error(404, "replay log"):
        start_replay(queues, queue)
    broker.create("stream", name, partitions=3)
    assert replay(queues, queue, stream=name)["total"] == 0
    queues.send(queue, b"live")
    assert payloads(queues.drain(queue)) == [b"live"]


def test_a_publishers_order_holds_whatever_timestamps_it_gives(broker, queues, name):
    broker.create("stream", name, name)
    queues.send(name, b"0")
    queues.send(name, b"1", timestamp=1_700_000_000)
    queue = queues.declare()
    queues.send(name, b"2", timestamp=1_700_000_000)
    replay(queues, queue, stream=name)
    assert take_everything(queues, queue) == numbered(0, 3)
