"""What holds for AMQP and MQTT readers of a stream alike: starts, partitions, pace and the end."""

import re
import time
from pathlib import Path

import kafka_client
import pytest
import stream_readers
from broker import running, wait_for
from kafka_client import numbered, produce
from mqtt_client import V5, Client
from queues import three_shards
from stream_readers import alter, append, bodies, by_partition, connect_amqp

read, rdkafka = stream_readers.read, kafka_client.rdkafka
HOUR_MS = 3_600_000
ZSTD = 4


def trim(broker, stream, before):
    broker.api("POST", f"namespaces/default/streams/{stream}/trim", {"before": before})


def resident_mib(broker):
    status = Path(f"/proc/{broker.process.pid}/status").read_text()
    return int(re.search(r"VmRSS:\s+(\d+)", status)[1]) // 1024


def test_each_start_leads_to_its_offset_and_on_into_live_records(broker, read, name):
    broker.create("stream", name)
    now_ms = time.time_ns() // 1_000_000
    times_ms = [now_ms - (10 - offset) * HOUR_MS for offset in range(10)]
    append(broker, name, numbered(0, 10), timestamps_ms=times_ms)
    between_5_and_6 = time.gmtime((now_ms - 9 * HOUR_MS // 2) // 1000)
    firsts = {
        "first": 0,
        "last": 9,
        "next": 10,
        None: 10,
        0: 0,
        4: 4,
        10**12: 10,
        "150m": 8,
        "7D": 0,
        "1s": 10,
        time.strftime("%Y-%m-%dT%H:%M:%SZ", between_5_and_6): 6,
        "2999-01-01T00:00:00Z": 10,
    }
    readers = {start: read(broker, name, start) for start in firsts}
    append(broker, name, [b"10"])
    for start, first in firsts.items():
        expected = [(0, offset, b"%d" % offset) for offset in range(first, 11)]
        assert readers[start].take(11 - first) == expected, start


@three_shards
def test_every_start_in_an_empty_stream_waits_for_the_first_record(broker, read, name):
    broker.create("stream", name)
    readers = [read(broker, name, start) for start in ("first", "last", "next", 5, "1h")]
    append(broker, name, [b"only"])
    assert [reader.take(1) for reader in readers] == [[(0, 0, b"only")]] * 5


@pytest.mark.parametrize("window", [0, 7])
def test_many_partitions_come_whole_and_each_in_order(broker, read, rdkafka, name, window):
    broker.create("stream", name, partitions=50)
    producer = rdkafka.producer()
    records = [{"value": b"%d" % number, "partition": number % 50} for number in range(1000)]
    produce(producer, name, records[:500])
    reader = read(broker, name, "first", window)
    produce(producer, name, records[500:])
    got = reader.take(1000)
    assert by_partition(got) == {partition: list(range(20)) for partition in range(50)}
    assert all(int(record.body) == record.offset * 50 + record.partition for record in got)


@three_shards
def test_batches_of_every_codec_are_read_from_their_middle(broker, read, rdkafka, name):
    broker.create("stream", name)
    sent = []
    for codec in ("gzip", "snappy", "lz4", "zstd"):
        values = [b"%s %d " % (codec.encode(), number) * 20 for number in range(50)]
        produce(rdkafka.producer(compression_type=codec, linger_ms=50), name, values)
        sent += values
    for first in (25, 75, 125, 175):
        assert bodies(read(broker, name, first).take(200 - first)) == sent[first:]


def test_routed_messages_of_one_topic_stay_in_order(broker, read, name):
    broker.create("stream", name, f"{name}/#", partitions=4)
    reader = read(broker, name)
    publisher = Client(broker, V5)
    for device in range(8):
        publisher.publish(f"{name}/{device}", *(b"%d %d" % (device, n) for n in range(10)))
    publisher.disconnect()
    with connect_amqp(broker) as connection:
        channel = connection.channel()
        for number in range(10):
            channel.basic_publish("amq.topic", f"{name}.8", b"8 %d" % number)
    got = [tuple(map(int, body.split())) for body in bodies(reader.take(90))]
    assert sorted(got, key=lambda it: it[0]) == [(d, n) for d in range(9) for n in range(10)]


def test_partitions_that_are_added_are_read_from_their_start(broker, read, name):
    broker.create("stream", name)
    reader = read(broker, name, "next")
    append(broker, name, [b"before"])
    assert bodies(reader.take(1)) == [b"before"]
    alter(broker, name, partitions=12)
    for partition in range(1, 12):
        append(broker, name, [b"a", b"b"], partition)
    assert by_partition(reader.take(22)) == {partition: [0, 1] for partition in range(1, 12)}


@pytest.mark.parametrize("partitions", [2, 9])
def test_a_backlog_in_one_partition_does_not_hold_up_another(own_broker, read, name, partitions):
    own_broker.create("stream", name, partitions=2 * partitions)
    for _ in range(10):
        append(own_broker, name, [bytes(20_000)] * 20)
    # On the same shard as the backlog.
    append(own_broker, name, [b"urgent"], 2 * partitions - 2)
    assert b"urgent" in bodies(read(own_broker, name, "first", 1).take(61))


def test_a_reader_that_stalls_costs_little_memory_loses_nothing_and_slows_nobody(
    own_broker, read, name
):
    own_broker.create("stream", name, partitions=2)
    for number in range(40):
        append(own_broker, name, [bytes(1 << 17)] * 4, number % 2)
    whole = {0: list(range(80)), 1: list(range(80))}
    assert by_partition(read(own_broker, name, "first").take(160)) == whole

    before_mib = resident_mib(own_broker)
    stalled = [read(own_broker, name, "first", window) for window in [0, 1] * 8]
    assert by_partition(read(own_broker, name, "first").take(160)) == whole
    assert resident_mib(own_broker) - before_mib < 120, "sixteen readers have 320 MiB before them"
    for reader in stalled[:2]:
        assert by_partition(reader.take(160)) == whole


def test_a_reader_that_stalls_holds_only_part_of_a_batch_that_inflates(own_broker, read, name):
    own_broker.create("stream", name)
    append(own_broker, name, [bytes(1 << 18)] * 64, codec=ZSTD)
    assert by_partition(read(own_broker, name, 44).take(20)) == {0: list(range(44, 64))}
    before_mib = resident_mib(own_broker)
    for _ in range(16):
        read(own_broker, name, "first", 1).take(1)
    assert resident_mib(own_broker) - before_mib < 160, "the batch is 16 MiB for each of sixteen"


@three_shards
def test_a_start_before_the_oldest_record_is_the_oldest(broker, read, name):
    broker.create("stream", name)
    append(broker, name, numbered(0, 10))
    trim(broker, name, "6")
    for start in ("first", 2, "7D"):
        assert bodies(read(broker, name, start).take(4)) == numbered(6, 10)


@three_shards
def test_a_reader_that_deletion_overtakes_goes_on_from_the_new_start(broker, read, name):
    broker.create("stream", name)
    for _ in range(8):
        append(broker, name, [bytes(100_000)] * 5)
    reader = read(broker, name, "first", 1)
    offsets = [record.offset for record in reader.take(1)]
    trim(broker, name, "37")
    while offsets[-1] < 39:
        offsets += [record.offset for record in reader.take(1)]
    read_ahead = offsets.index(37)
    assert read_ahead < 37 and offsets == [*range(read_ahead), 37, 38, 39]


@three_shards
def test_the_gaps_that_compaction_leaves_are_passed_over(broker, read, rdkafka, name):
    settings = {"max_compaction_lag_ms": 1, "min_dirty_ratio": 0}
    broker.create("stream", name, cleanup="compact", **settings)
    removed = broker.counter("compaction_removed")
    producer = rdkafka.producer(enable_idempotence=True)
    produce(producer, name, [{"key": b"kept", "value": b"0"}])
    for first in range(1, 40, 10):
        produce(producer, name, [{"key": b"k", "value": it} for it in numbered(first, first + 10)])
    wait_for(lambda: broker.counter("compaction_removed") - removed == 39, "compaction")
    readers = [read(broker, name, start) for start in ("first", 15)]
    produce(producer, name, [{"key": b"live", "value": b"41"}])
    assert readers[0].take(3) == [(0, 0, b"0"), (0, 40, b"40"), (0, 41, b"41")]
    assert bodies(readers[1].take(2)) == [b"40", b"41"]


def test_deleting_the_stream_ends_its_readers(broker, read, name):
    broker.create("stream", name, partitions=3)
    reader = read(broker, name)
    broker.delete("stream", name)
    reader.expect_cancel()


def test_the_broker_stops_cleanly_while_readers_wait_and_stall(read, name):
    with running(3) as broker:
        broker.create("stream", name, partitions=5)
        append(broker, name, [bytes(100_000)] * 9)
        waiting, stalled = read(broker, name, "last"), read(broker, name, "first", 1)
        assert [waiting.take(1)[0].offset, stalled.take(1)[0].offset] == [8, 0]
