"""`trifurca group`, with librdkafka consumers as the members."""

import json
import subprocess

import kafka_client
import pytest
from broker import BINARY, PATIENCE_S, wait_for
from cli_client import CONFLICT, NOT_FOUND, failure, fields, run, run_json, run_line
from confluent_kafka import TopicPartition
from kafka_client import take
from streams_cli import cells, fill, items, rfc3339

rdkafka = kafka_client.rdkafka


@pytest.fixture
def times(broker, name, rdkafka):
    """The timestamps in a stream called `name`, whose partitions have 6 and 4 records."""
    broker.create("stream", name, partitions=2)
    return fill(rdkafka, name, 6, 4)


@pytest.fixture
def member(name, rdkafka):
    """Makes consumers of the stream `name`, by default in the group of that name."""

    def member(**options):
        consumer = rdkafka.consumer(**{"group_id": name, "heartbeat_interval_ms": 100} | options)
        consumer.subscribe([name])
        return consumer

    return member


def commit(consumer, stream, *offsets):
    parts = [TopicPartition(stream, *pair) for pair in enumerate(offsets)]
    assert not any(it.error for it in consumer.commit(offsets=parts, asynchronous=False))


def settle(*consumers):
    """Waits until each has a partition of its own."""

    def is_settled():
        for consumer in consumers:
            consumer.poll(0.01)
        return all(len(it.assignment()) == 2 // len(consumers) for it in consumers)

    wait_for(is_settled, "the assignment")


def offsets(broker, group):
    (report,) = run_json(broker, "group", "show", group)
    return [(it["stream"], it["partition"], it["offset"]) for it in report["partitions"]]


def listed(broker, group):
    head, *all_rows = cells(run(broker, "group", "list"))
    assert head == ["NAME", "STATE", "MEMBERS", "LAG", "STREAMS"]
    return [row[1:] for row in all_rows if row[0] == group]


def test_show_and_list_tell_who_reads_what_and_how_far_behind(broker, name, times, member):
    first, second = member(client_id="first", group_instance_id="a"), member(client_id="second")
    settle(first, second)
    assert listed(broker, name) == [["stable", "2", "-", name]]
    commit(first, name, 2)

    head, members, partitions = run(broker, "group", "show", name).split(b"\n\n")
    expected = {"name": name, "state": "stable", "type": "consumer", "assignor": "range"}
    assert (expected | {"lag": "4"}).items() <= fields(head).items()
    assert sorted(cells(members)[1:]) == sorted(
        [
            [first.memberid(), "first", "a", "127.0.0.1", "1"],
            [second.memberid(), "second", "-", "127.0.0.1", "1"],
        ]
    )
    owners = {it.assignment()[0].partition: it.memberid() for it in (first, second)}
    assert cells(partitions) == [
        ["STREAM", "PARTITION", "OFFSET", "END", "LAG", "MEMBER"],
        [name, "0", "2", "6", "4", owners[0]],
        [name, "1", "-", "4", "-", owners[1]],
    ]

    commit(second, name, 5, 1)
    assert listed(broker, name) == [["stable", "2", "4", name]]
    (report,) = run_json(broker, "group", "show", name)
    assert report["lag"] == 4 and report in items(broker, "group", "list")


def test_a_consumer_reads_from_the_time_that_its_group_was_reset_to(broker, name, times, member):
    def read(count):
        consumer = member(auto_offset_reset="earliest")
        values = sorted(record.value().decode() for record in take(consumer, count))
        commit(consumer, name, 6, 4)
        consumer.close()
        return values

    assert read(10) == sorted(times)
    assert listed(broker, name) == [["empty", "0", "0", name]]
    assert cells(run_line(broker, f"group reset {name} --to 2h")) == [
        ["STREAM", "PARTITION", "FROM", "TO"],
        [name, "0", "6", "4"],
        [name, "1", "4", "2"],
    ]
    assert read(4) == ["0:4", "0:5", "1:2", "1:3"]
    run_line(
        broker, f"group reset {name} --to {rfc3339(times['0:3'])} --stream {name} --partition 0"
    )
    assert read(3) == ["0:3", "0:4", "0:5"]


def test_a_reset_moves_only_what_it_names_and_stays_within_each_partition(broker, name, times):
    def reset(options):
        moved = items(broker, "group", "reset", name, *options.split())
        return [(it["stream"], it["partition"], it["from"], it["to"]) for it in moved]

    other = broker.create("stream", f"{name}-other")["name"]
    assert reset(f"--to 5 --stream {name}") == [(name, 0, None, 5), (name, 1, None, 4)]
    assert reset(f"--to latest --stream {other}") == [(other, 0, None, 0)]
    assert reset(f"--to 1 --stream {name} --partition 1") == [(name, 1, 4, 1)]
    assert reset("--to end --dry-run") == [(name, 0, 5, 6), (name, 1, 1, 4), (other, 0, 0, 0)]
    assert offsets(broker, name) == [(name, 0, 5), (name, 1, 1), (other, 0, 0)]
    assert listed(broker, name) == [["empty", "0", "4", f"{name}, {other}"]]

    run_line(broker, f"stream trim {name} --before 2")
    assert listed(broker, name)[0][2] == "3"
    assert reset("--to beginning") == [(name, 0, 5, 2), (name, 1, 1, 2), (other, 0, 0, 0)]


def test_a_dry_run_says_so_and_creates_no_group(broker, name, times):
    result = broker.cli("group", "reset", name, "--to=end", "--stream", name, "--dry-run")
    assert cells(result.stdout)[1:] == [[name, "0", "-", "6"], [name, "1", "-", "4"]]
    assert b"dry run" in result.stderr
    assert listed(broker, name) == []


def test_a_group_is_reset_or_deleted_only_once_its_members_have_left(broker, name, times, member):
    consumer = member()
    settle(consumer)
    commit(consumer, name, 3, 3)
    for command in [f"reset {name} --to beginning", f"delete {name}"]:
        message = failure(broker, "group", *command.split(), status=CONFLICT)
        assert "member" in message and "stop" in message
    assert offsets(broker, name) == [(name, 0, 3), (name, 1, 3)]

    consumer.close()
    assert run(broker, "group", "delete", name).decode() == f'deleted group "{name}"\n'
    assert f'"{name}"' in failure(broker, "group", "show", name, status=NOT_FOUND)
    assert len(take(member(auto_offset_reset="earliest"), 10)) == 10


def test_any_name_works_for_a_group_and_is_printed_harmlessly(broker, name, times, rdkafka):
    names = [
        "a/b",
        "a/reset",
        ".",
        "..",
        "a b ",
        "%2F",
        "a?b#c+",
        "-g",
        "группа",
        "\x1b[2J\n\u202e",
    ]
    for group in names:
        commit(rdkafka.consumer(group_id=group), name, 1)

        def command(*words, group=group):
            # The URL goes ahead of the `--` that ends the options.
            line = [BINARY, "group", "--url", broker.url, *words, "--", group]
            return subprocess.run(line, capture_output=True, check=True, timeout=PATIENCE_S).stdout

        assert json.loads(command("show", "--json"))["name"] == group
        assert cells(command("reset", "--to=2"))[1] == [name, "0", "1", "2"]
        printed = command("show") + run(broker, "group", "list") + command("delete")
        assert all(line.isprintable() for line in printed.decode().split("\n"))
        assert group not in [it["name"] for it in items(broker, "group", "list")]


def test_a_client_id_stays_text_in_the_tables(broker, name, times, member):
    client_id = "队列/\x1b[31m\r\nforged"
    settle(member(client_id=client_id))
    shown = run(broker, "group", "show", name)
    assert all(line.isprintable() for line in shown.decode().split("\n"))
    assert cells(shown.split(b"\n\n")[1])[1][1] == r"队列/\u{1b}[31m\r\nforged"
    assert run_json(broker, "group", "show", name)[0]["members"][0]["client_id"] == client_id


def test_a_mistake_is_explained(broker, name, times):
    for command, status, explanation in [
        ("show absent", 3, '"absent"'),
        ("delete absent", 3, '"absent"'),
        ("reset absent --to end", 3, '"absent"'),
        ("reset g --to end --stream absent", 3, '"absent"'),
        (f"reset g --to end --stream {name} --partition 2", 3, "no partition 2"),
        ("reset g --to end --partition 0", 2, "--stream"),
        ("reset g --to soon", 2, "such as 2h"),
        ("list --namespace other", 3, '"other"'),
    ]:
        assert explanation in failure(broker, "group", *command.split(), status=status), command
    assert listed(broker, "g") == []
