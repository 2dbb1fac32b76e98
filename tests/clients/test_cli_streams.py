"""`trifurca stream`, and `consume` of a stream."""

import json
import subprocess

import kafka_client
import pytest
from broker import BINARY, PATIENCE_S, running, wait_for
from cli_client import NOT_FOUND, consuming, failure, fields, run, run_json, run_line
from confluent_kafka import OFFSET_BEGINNING
from confluent_kafka.admin import AdminClient, NewTopic
from kafka_client import produce, take
from parties import Amqp
from streams_cli import cells, dump, fill, hours_ago_ms, items, rfc3339, starts

rdkafka = kafka_client.rdkafka

# A flag, its field and value in the API, and its line in `show`.
FLAGS = [
    ("--key-level=2", "key_level", 2, "key level: 2"),
    ("--timestamps=log-append", "timestamps", "log-append", "timestamps: log-append"),
    ("--max-batch-bytes=1MiB", "max_batch_bytes", 1 << 20, "max batch bytes: 1 MiB"),
    ("--no-publish-onward", "publish_onward", False, "publish onward: no"),
    ("--allow-publish-to", "allow_publish_to", True, "allow publish-to: yes"),
    ("--cleanup=compact-delete", "cleanup", "compact-delete", "cleanup: compact-delete"),
    ("--retention=90d", "retention_ms", 90 * 86_400_000, "retention: 90d"),
    ("--retention-size=2GiB", "retention_bytes", 2 << 30, "retention size: 2 GiB per partition"),
    ("--tombstone-retention=1h", "tombstone_retention_ms", 3_600_000, "tombstone retention: 1h"),
    ("--min-compaction-lag=5s", "min_compaction_lag_ms", 5000, "min compaction lag: 5s"),
    ("--max-compaction-lag=2m", "max_compaction_lag_ms", 120_000, "max compaction lag: 2m"),
    ("--min-dirty-ratio=0.1", "min_dirty_ratio", 0.1, "min dirty ratio: 0.1"),
    ("--segment-age=10s", "segment_ms", 10_000, "segment age: 10s"),
]


@pytest.fixture(scope="module")
def broker():
    with running(2) as broker:
        yield broker


def settings(broker, stream):
    return fields(run(broker, "stream", "show", stream).split(b"\n\n")[0])


def test_create_takes_every_setting_and_show_prints_it(broker, name):
    (created,) = run_json(broker, "stream", "create", name, *(flag for flag, *_ in FLAGS))
    shown = settings(broker, name)
    for _, field, value, line in FLAGS:
        assert created[field] == value
        assert tuple(line.split(": ")) in shown.items()


def test_update_sets_and_clears_each_setting_alone(broker, name):
    before = broker.create("stream", name)
    for flag, field, value, _ in FLAGS:
        assert run_json(broker, "stream", "update", name, flag) == [before | {field: value}]
        clear = "--clear=" + flag.removeprefix("--").split("=")[0]
        assert run_json(broker, "stream", "update", name, clear) == [before]


def test_show_marks_the_settings_that_have_no_effect(broker, name):
    options = "--cleanup compact --retention 1h --publish-onward"
    run_line(broker, f"stream create {name} {options}")
    shown = settings(broker, name)
    assert (shown["publish onward"], shown["tombstone retention"]) == ("yes", "1d")
    assert shown["retention"] == "1h (no effect with this cleanup)"
    run_line(broker, f"stream update {name} --cleanup delete")
    assert settings(broker, name)["retention"] == "1h"
    assert "tombstone retention" not in settings(broker, name)


def test_show_has_what_a_kafka_admin_has_set_and_an_update_keeps_it(broker, name):
    config = {"retention.ms": "604800000", "min.insync.replicas": "1"}
    admin = AdminClient({"bootstrap.servers": broker.address})
    admin.create_topics([NewTopic(name, 2, config=config)])[name].result(PATIENCE_S)
    run_line(broker, f"stream update {name} --partitions 3")
    expected = {"partitions": "3", "retention": "7d", "Kafka configs": "min.insync.replicas=1"}
    assert expected.items() <= settings(broker, name).items()


def test_show_and_list_count_what_the_partitions_hold(broker, name, rdkafka):
    run_line(broker, f"stream create {name} --partitions 2 --retention 7d --retention-size 1GiB")
    fill(rdkafka, name, 3)
    size = f"{broker.show('stream', name)['partition_stats'][0]['bytes']} B"
    assert cells(run(broker, "stream", "show", name).split(b"\n\n")[1]) == [
        ["PARTITION", "START", "END", "RECORDS", "SIZE"],
        ["0", "0", "3", "3", size],
        ["1", "0", "0", "0", "0 B"],
    ]
    assert [name, "2", "3", size, "delete", "7d, 1 GiB", "-"] in cells(
        run(broker, "stream", "list")
    )


def test_a_stream_is_bound_to_an_exchange_and_unbound(broker, name):
    broker.create("stream", name)
    terms = f"{name} --exchange amq.direct --key {name}"
    run_line(broker, f"stream bind {terms}")
    assert settings(broker, name)["bindings"] == f'from "amq.direct", key "{name}"'
    with Amqp(broker) as amqp:
        amqp.channel.basic_publish("amq.direct", name, b"routed")
        assert run_line(broker, f"consume --stream {name} --count 1") == b"routed\n"
    run_line(broker, f"stream unbind {terms}")
    assert "bindings" not in settings(broker, name)


def test_offsets_prints_the_record_that_a_time_leads_to(broker, name, rdkafka):
    broker.create("stream", name, partitions=2)
    times = fill(rdkafka, name, 4)
    assert cells(run_line(broker, f"stream offsets {name} --at 2h")) == [
        ["PARTITION", "OFFSET", "TIME"],
        ["0", "2", rfc3339(times["0:2"])],
        ["1", "0", "-"],
    ]


def test_a_trim_is_what_a_kafka_consumer_and_consume_start_from(broker, name, rdkafka):
    broker.create("stream", name, partitions=2)
    fill(rdkafka, name, 5, 3)
    planned = run_line(broker, f"stream trim {name} --before 2h --dry-run")
    assert cells(planned)[1:] == [["0", "0", "3", "3"], ["1", "0", "1", "1"]]
    assert starts(broker, name) == [0, 0]
    assert run_line(broker, f"stream trim {name} --before 2h") == planned

    # Each partition is one batch, which now begins before its start.
    kept = ["0:3", "0:4", "1:1", "1:2"]
    records = take(rdkafka.consumer(name, (0, 1), OFFSET_BEGINNING), 4)
    assert sorted(record.value().decode() for record in records) == kept
    for place in ["beginning", "0", "9h"]:
        assert dump(broker, name, "--from", place) == kept

    moved = items(broker, "stream", "trim", name, "--before=end", "--partition=1")
    assert moved == [{"partition": 1, "from": 1, "to": 3}]
    assert dump(broker, name) == kept[:2]


def test_consume_starts_at_any_place_in_any_partitions(broker, name, rdkafka):
    broker.create("stream", name, partitions=3)
    times = fill(rdkafka, name, 4, 2, 1)
    for options, expected in [
        ("--from earliest", sorted(times)),
        ("--from latest", []),
        ("--from 2", ["0:2", "0:3"]),
        ("--from 1h", ["0:3", "1:1", "2:0"]),
        ("--from 1m", []),
        (f"--from {rfc3339(times['0:1'])} --partition 0", ["0:1", "0:2", "0:3"]),
        ("--partition 2 --partition 1", ["1:0", "1:1", "2:0"]),
        ("--partition 0,1 --from 1 --count 1", ["0:1"]),
        ("--partition 2 --count 5", ["2:0"]),
    ]:
        assert dump(broker, name, *options.split()) == expected, options
    (last,) = run_json(broker, "consume", "--stream", name, "--from=3", "--no-follow")
    assert (last["partition"], last["offset"], last["timestamp_ms"]) == (0, 3, times["0:3"])


def test_consume_waits_for_a_time_that_no_record_has_reached(broker, name, rdkafka):
    broker.create("stream", name)
    ages = {b"before": 3, b"first": 1, b"late": 3}
    records = [{"value": value, "timestamp": hours_ago_ms(age)} for value, age in ages.items()]
    with consuming(broker, "--stream", name, "--from=2h", "--count=2") as process:
        produce(rdkafka.producer(), name, records)
        assert process.stdout.read() == b"first\nlate\n"
    assert dump(broker, name, "--from=2h") == ["first", "late"]


def test_consume_takes_up_added_partitions_unless_it_has_chosen(broker, name, rdkafka):
    broker.create("stream", name)
    with (
        consuming(broker, "--stream", name, "--from=end", "--count=2") as everything,
        consuming(broker, "--stream", name, "--partition=0", "--count=1") as chosen,
    ):
        run_line(broker, f"stream update {name} --partitions 3")
        fill(rdkafka, name, 0, 1, 1)
        assert sorted(everything.stdout.read().split()) == [b"1:0", b"2:0"]
        fill(rdkafka, name, 1)
        assert chosen.stdout.read() == b"0:0\n"


def test_consume_says_what_it_has_missed_when_it_is_overtaken(broker, name, rdkafka):
    broker.create("stream", name)
    producer = rdkafka.producer()
    with consuming(broker, "--stream", name, "--count=2") as process:
        # It cannot fetch again until its first record, which no pipe holds, has been read.
        produce(producer, name, [b"x" * 900_000])
        process.stdout.peek(1)
        produce(producer, name, [b"lost", b"lost", b"kept"])
        run_line(broker, f"stream trim {name} --before 3")
        assert process.stdout.read().split()[1:] == [b"kept"]
        assert b"partition 0: offsets 1 to 2 were deleted" in process.stderr.read()


def test_consume_passes_over_what_compaction_has_removed(broker, name, rdkafka):
    options = "--cleanup compact --max-compaction-lag 1ms --tombstone-retention 1ms"
    run_line(broker, f"stream create {name} {options}")
    producer = rdkafka.producer(linger_ms=1000, enable_idempotence=True, compression_type="lz4")
    for batch in ["a0 b1 c2", "a3 c4", "c5 d6", "d"]:
        produce(producer, name, [{"key": it[0], "value": it[1:] or None} for it in batch.split()])
    wait_for(lambda: dump(broker, name) == ["1", "3", "5"], "compaction")
    assert dump(broker, name, "--from=2") == ["3", "5"]
    assert (
        int(counters(broker)["removed by compaction"]) == broker.counter("compaction_removed") > 0
    )
    with consuming(broker, "--stream", name, "--from=4", "--count=2", "--json") as process:
        produce(producer, name, [{"key": "e", "value": "8"}])
        assert [json.loads(line)["offset"] for line in process.stdout] == [5, 8]


def counters(broker):
    return fields(run(broker, "status").split(b"\n\n")[2])


def test_status_counts_what_retention_has_removed(broker, name, rdkafka):
    broker.create("stream", name)
    fill(rdkafka, name, 3)
    before = int(counters(broker)["removed by retention"])
    run_line(broker, f"stream update {name} --retention 1m")
    wait_for(lambda: starts(broker, name) == [3], "retention")
    assert int(counters(broker)["removed by retention"]) == before + 3
    assert dump(broker, name) == []


def test_consume_fails_when_its_stream_is_deleted(broker, name):
    broker.create("stream", name)
    command = [BINARY, "consume", "--stream", name, "--url", broker.url]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr.readline().startswith("subscribed to")
            broker.delete("stream", name)
            assert process.wait(PATIENCE_S) == NOT_FOUND
            assert process.stderr.read() == f'error: stream "{name}" has been deleted\n'
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("command", "status", "explanation"),
    [
        ("stream update {} --partitions 1", 5, "cannot lose any"),
        ("stream update {} --key-level 0", 1, "key level"),
        ("stream update {} --retention 7", 2, "such as"),
        ("stream update {}", 2, "nothing to change"),
        ("stream trim {}", 2, "--before"),
        ("stream trim {} --before yesterday", 2, "such as 2h"),
        ("stream trim {} --before 1", 5, "`end`"),
        ("stream trim {} --before end --partition 2", 3, "no partition 2"),
        ("stream offsets absent --at end", 3, '"absent"'),
        ("consume --stream {} --partition 2", 3, "no partition 2"),
        ("consume --stream {} --from 1", 1, "the end is at 0"),
    ],
)
def test_a_mistake_is_explained(broker, name, command, status, explanation):
    broker.create("stream", name, partitions=2)
    assert explanation in failure(broker, *command.format(name).split(), status=status)
