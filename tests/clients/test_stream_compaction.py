"""A compacted stream keeps each key's last record, at its offset, in batches that clients read."""

from contextlib import ExitStack, closing

import kafka_client
import pytest
from broker import running, wait_for
from confluent_kafka import KafkaError
from kafka.record.default_records import DefaultRecordBatchBuilder
from kafka_client import Librdkafka, Wire, batch, batches, produce
from parties import Mqtt
from streams import READERS, Record, alter_topic, create_topic, read_all

rdkafka, wire = kafka_client.rdkafka, kafka_client.wire
CODECS = ["none", "gzip", "snappy", "lz4", "zstd"]
EAGER = {"cleanup_policy": "compact", "segment_ms": 10, "min_cleanable_dirty_ratio": 0}
# Keys that come back at different rates, so that batches lose all, some or none of their records.
SENT = [
    Record(n, b"k%d" % (n if n % 50 == 7 else n % (3 if n < 200 else 11)), b"%d" % n * 40)
    for n in range(400)
] + [Record(400, b"k5", None), Record(401, b"empty", b"")]
KEPT = sorted({it.key: it for it in SENT}.values())


@pytest.fixture(scope="module")
def broker():
    with running(3, "--group-join-delay", "0s") as broker:
        yield broker


def fill(broker, topic, records, **options):
    with ExitStack() as cleanup:
        producer = Librdkafka(broker, cleanup).producer(batch_num_messages=20, **options)
        reports = produce(producer, topic, [{"key": it.key, "value": it.value} for it in records])
    assert [it.error() for it in reports] == [None] * len(records)


def stored(broker, topic):
    with closing(Wire(broker)) as wire:
        return [each for each in batches(wire.fetch(topic, 0)[0])]


def wait_until_it_holds(broker, topic, records):
    def holds():
        return [
            Record(it.offset, it.key, it.value) for each in stored(broker, topic) for it in each
        ]

    wait_for(lambda: holds() == records, "compaction")


@pytest.fixture(scope="module")
def compacted(broker):
    """A compacted topic for each codec, named after it."""
    for codec in CODECS:
        create_topic(broker, codec, **EAGER)
        fill(broker, codec, SENT, compression_type=codec, enable_idempotence=True)
    for codec in CODECS:
        wait_until_it_holds(broker, codec, KEPT)


@pytest.mark.parametrize("client", READERS)
def test_every_client_reads_the_last_record_of_each_key(broker, compacted, client):
    # kafkajs has no other codec of its own.
    for codec in CODECS[:2] if client == "kafkajs" else CODECS:
        assert READERS[client](broker, codec, KEPT[-1].offset) == KEPT, codec


def test_what_is_left_of_a_batch_keeps_its_codec(broker, compacted):
    for number, codec in enumerate(CODECS):
        used = {each.compression_type for each in stored(broker, codec) if len(list(each)) > 2}
        assert used == {number}


def test_a_reader_may_start_at_an_offset_that_is_gone(compacted, rdkafka):
    assert kafka_client.take(rdkafka.consumer("gzip", offset=8), 1)[0].offset() == 57


def test_a_tombstone_stays_for_its_retention_and_then_goes(broker, name):
    create_topic(broker, name, **EAGER, delete_retention_ms=1500)
    sent = [Record(0, b"gone", b"1"), Record(1, b"kept", b"1"), Record(2, b"gone", None)]
    before = broker.counter("compaction_removed")
    fill(broker, name, sent)
    wait_until_it_holds(broker, name, sent[1:])
    wait_until_it_holds(broker, name, sent[1:2])
    assert broker.counter("compaction_removed") - before == 2
    later = Record(3, b"later", b"1")
    fill(broker, name, [later])
    for client, read in READERS.items():
        assert read(broker, name, 3) == [sent[1], later], client


def test_a_batch_that_compaction_grows_past_the_limit_is_still_read(own_broker, name):
    builder = DefaultRecordBatchBuilder(2, CODECS.index("zstd"), False, -1, -1, -1, 1 << 30)
    for offset, value in enumerate([None] * 1000 + [bytes(1 << 20)] * 63):
        builder.append(offset, 1000, b"%d" % offset, value, [])
    builder.append(1063, 1000, b"last", bytes((64 << 20) - builder.size()), [])
    create_topic(own_broker, name, **EAGER)
    with closing(Wire(own_broker)) as wire:
        assert wire.produce(name, bytes(builder.build())) == (0, 0)
    # The second pass has to read what the first has written.
    for removed, key in enumerate([b"0", b"1"], 1):
        fill(own_broker, name, [Record(None, key, b"later")])
        wait_for(lambda due=removed: own_broker.counter("compaction_removed") == due, "a pass")


def test_a_record_with_no_key_is_refused_with_its_batch(broker, wire, name):
    create_topic(broker, name, cleanup_policy="compact")
    assert wire.produce(name, batch([b"keyless"])) == (KafkaError.INVALID_RECORD, -1)
    assert "key" in wire.produced.error_message
    assert stored(broker, name) == []


def test_a_stream_of_routed_messages_keeps_each_topics_last_one(broker, name):
    broker.create("stream", name, f"{name}/#")
    with Mqtt(broker) as publisher:
        for round_ in range(3):
            for device in "ab":
                publisher.publish(f"{name}/{device}", b"%d" % round_)
    alter_topic(broker, name, **EAGER)
    keys = [f"{name}/{device}".encode() for device in "ab"]
    wait_until_it_holds(broker, name, [Record(4, keys[0], b"2"), Record(5, keys[1], b"2")])


def test_compaction_goes_on_after_a_kill_and_no_offset_moves(own_broker, name):
    create_topic(own_broker, name, **EAGER)
    fill(own_broker, name, SENT[:200])
    wait_until_it_holds(own_broker, name, sorted({it.key: it for it in SENT[:200]}.values()))
    fill(own_broker, name, SENT[200:])
    own_broker.restart(3)
    wait_until_it_holds(own_broker, name, KEPT)
    own_broker.restart(1)
    wait_for(lambda: read_all(own_broker, name) == KEPT, "the same records")
