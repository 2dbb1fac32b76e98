"""The command line and the HTTP API, against a real broker."""

import http.client
import json
import socket
import subprocess
from contextlib import closing
from xml.etree import ElementTree

import pytest
from broker import BINARY, HOST, PATIENCE_S, wait_for
from cli_client import UNREACHABLE, consuming, failure, fields, rows, run, run_json
from parties import Amqp, KafkaProducer, Mqtt, drain_queue, payloads

KINDS = ["queue", "stream", "subscription"]


def status_of(broker, method, path, body=None, **headers):
    with closing(http.client.HTTPConnection(HOST, broker.port, timeout=PATIENCE_S)) as connection:
        connection.request(method, path, body, {"Content-Type": "application/json"} | headers)
        return connection.getresponse().status


@pytest.mark.parametrize("kind", KINDS)
def test_a_destination_is_created_listed_shown_updated_and_deleted(broker, name, kind):
    created = run(broker, kind, "create", name, "--bind", "a/#", "--bind", "b.*.c")
    assert created.decode() == f'created {kind} "{name}"\n'
    head, *listed = rows(run(broker, kind, "list"))
    assert (head[0], head[-1]) == ("NAME", "FILTERS")
    assert [row[-2:] for row in listed if row[0] == name] == [["a/#,", "b/+/c"]]
    assert rows(run(broker, kind, "show", name))[:2] == [["name", name], ["filters", "a/#"]]

    (updated,) = run_json(broker, kind, "update", name, "--unbind", "a.#", "--bind", r"v1\.0")
    assert (updated["kind"], updated["filters"]) == (kind, ["b/+/c", r"v1\.0"])
    assert run_json(broker, kind, "show", name) == [updated] == [broker.show(kind, name)]
    assert updated in run_json(broker, kind, "list")[0]["items"]

    assert run(broker, kind, "delete", name).decode() == f'deleted {kind} "{name}"\n'
    assert name not in [row[0] for row in rows(run(broker, kind, "list"))]


def test_the_options_of_create_take_effect(broker, name):
    assert run_json(broker, "queue", "create", name, "--temporary")[0]["durable"] is False
    (stream,) = run_json(broker, "stream", "create", name, "--partitions=3", "--no-publish-onward")
    assert (len(stream["partition_stats"]), stream["publish_onward"]) == (3, False)


def test_any_name_works_for_a_queue_and_is_printed_harmlessly(broker):
    unprintable = ["\x1b[0m", "\x85\uffff"]
    for name in ["a/b", ".", "..", "../x", " a b ", "%2F", "a?b#c+", "очередь", *unprintable]:
        assert run_json(broker, "queue", "create", name)[0]["name"] == name
        run(broker, "send", name, "one")
        run(broker, "send", name, "two")
        assert b"\x1b" not in run(broker, "queue", "list")
        assert run(broker, "consume", "--queue", name, "--count=1") == b"one\n"
        wait_for(lambda name=name: broker.show("queue", name)["unacked"] == 0, "the ack")
        assert run_json(broker, "queue", "delete", name) == [{"discarded": 1}]


def test_publish_carries_standard_input_and_its_options(broker, name):
    options = ["--header", "a=b=c", "--key", "k", "--content-type", "image/png"]
    with Amqp(broker) as amqp:
        amqp.subscribe(f"{name}/#")
        assert run(broker, "publish", f"{name}.eu", *options, input=bytes(range(256))) == b""
        (message,) = amqp.take(1)
    assert (message.topic, message.payload) == (f"{name}/eu", bytes(range(256)))
    assert message.headers == {"a": "b=c", "x-key": "k"}
    assert message.native[1].content_type == "image/png"


def test_publish_retains_a_message_until_an_empty_one_follows(broker, name):
    def retained():
        return int(fields(run(broker, "status").split(b"\n\n")[4])["retained messages"])

    before = retained()
    run(broker, "publish", f"{name}/state", "on", "--retain")
    assert retained() == before + 1
    assert run(broker, "consume", f"{name}/+", "--count=1").endswith(b"on\n")
    run(broker, "publish", f"{name}/state", "", "--retain")
    assert retained() == before


def test_publish_says_whether_anything_matched(broker, name):
    assert b"nothing matches" in broker.cli("publish", name, "x").stderr
    assert run_json(broker, "publish", name, "x") == [{"topic": name, "matched": False}]
    broker.create("queue", name, name)
    assert run_json(broker, "publish", name, "x") == [{"topic": name, "matched": True}]


@pytest.mark.parametrize("source", ["{}.*", "--topic={}/#", "--subscription={}", "--queue={}"])
def test_consume_prints_what_is_published(broker, name, source):
    broker.create("subscription", name, f"{name}/#")
    broker.create("queue", name, f"{name}/#")
    with consuming(broker, source.format(name), "--count=2", "--json") as process:
        with Mqtt(broker) as mqtt:
            mqtt.publish(f"{name}/eu", b"text", b"\xff", b"too many", headers={"a": "b"})
        common = {"topic": f"{name}/eu", "headers": [{"name": "a", "value": "b"}]}
        expected = [common | {"payload": "text"}, common | {"payload_base64": "/w=="}]
        assert list(map(json.loads, process.stdout)) == expected


def test_consume_takes_no_more_from_a_queue_than_it_prints(broker, name):
    broker.create("queue", name, name)
    with Mqtt(broker) as mqtt:
        mqtt.publish(name, b"1", b"2", b"3", b"4", b"5")
    assert run(broker, "consume", "--queue", name, "--count=2") == b"1\n2\n"
    wait_for(lambda: broker.show("queue", name)["unacked"] == 0, "the acks")
    left = drain_queue(broker, name)
    assert payloads(left) == [b"3", b"4", b"5"]
    assert not any(it.native[0].redelivered for it in left)


def test_consume_reads_a_stream_from_any_place(broker, name):
    broker.create("stream", name, name, partitions=2)
    with KafkaProducer(broker, **{"compression.type": "zstd"}) as kafka:
        kafka.publish(name, b"a", b"b", None, partition=0, key="k")
        kafka.publish(name, b"c", partition=1)
        everything = run(broker, "consume", "--stream", name, "--count=4")
        assert sorted(everything.splitlines()) == [b"", b"a", b"b", b"c"]
        got = run_json(broker, "consume", "--stream", name, "--from=1", "--count=2")
        fields = [(it["partition"], it["offset"], it["key"], it["payload"]) for it in got]
        assert fields == [(0, 1, "k", "b"), (0, 2, "k", None)]
        with consuming(broker, "--stream", name, "--from=end", "--count=1") as process:
            kafka.publish(name, b"new")
            assert process.stdout.read() == b"new\n"


def test_consume_ends_quietly_and_keeps_the_message_when_its_reader_has_gone(broker, name):
    broker.create("queue", name)
    with consuming(broker, "--queue", name) as process:
        process.stdout.close()
        run(broker, "send", name, "unread")
    wait_for(lambda: broker.show("queue", name)["ready"] == 1, "the message to return")


def test_a_timeout_fails_only_if_a_count_was_not_reached(broker, name):
    assert run(broker, "consume", name, "--timeout=10ms") == b""
    result = broker.cli("consume", name, "--timeout=10ms", "--count=1")
    assert result.returncode == 1 and b"after 0 of 1 messages" in result.stderr


def test_status_counts_over_all_shards(broker, name):
    def published():
        return sum(int(row[2]) for row in rows(run(broker, "status"))[3:][: broker.shards])

    before = published()
    run(broker, "publish", name, "x")
    assert published() == before + 1
    assert len(run_json(broker, "status")[0]["shards"]) == broker.shards


@pytest.mark.parametrize(
    ("command", "status", "explanation"),
    [
        ("queue create taken", 5, '"taken"'),
        ("queue show absent", 3, '"absent"'),
        ("queue delete absent", 3, '"absent"'),
        ("stream delete absent", 3, '"absent"'),
        ("subscription update absent --bind a", 3, '"absent"'),
        ("send absent x", 3, "trifurca queue create"),
        ("consume --queue absent", 3, '"absent"'),
        ("consume --subscription absent", 3, '"absent"'),
        ("consume --stream absent", 3, '"absent"'),
        ("queue create q --bind a/b#", 1, "a/b#"),
        ("stream create a/b", 1, "a/b"),
        ("stream create s --partitions 0", 1, "partitions"),
        ("queue list --namespace other", 3, '"other"'),
        ("publish a b --namespace other", 3, '"other"'),
        ("publish a.# x", 2, "a.#"),
        ("queue update taken", 2, "nothing to change"),
        ("consume", 2, "Usage"),
    ],
)
def test_a_mistake_is_explained_and_sets_the_exit_status(own_broker, command, status, explanation):
    own_broker.create("queue", "taken")
    assert explanation in failure(own_broker, *command.split(), status=status)


@pytest.mark.parametrize("command", ["status", "publish a b", "consume --stream s"])
def test_a_broker_that_is_not_there_is_named(command):
    with socket.socket() as deaf:
        deaf.bind((HOST, 0))
        address = f"{HOST}:{deaf.getsockname()[1]}"
        line = [BINARY, *command.split(), f"--url=http://{address}"]
        result = subprocess.run(line, capture_output=True, text=True, timeout=PATIENCE_S)
    assert result.returncode == UNREACHABLE
    assert address in result.stderr and "trifurca serve" in result.stderr


def test_http_is_healthy_and_keeps_web_pages_out(broker, name):
    queues, body = "/api/v1/namespaces/default/queues", json.dumps({"name": name})
    assert status_of(broker, "GET", "/healthz") == 200
    assert status_of(broker, "POST", queues, body, Host="rebound.invalid") == 403
    assert status_of(broker, "POST", queues, body, Origin="http://page.invalid") == 403
    assert status_of(broker, "POST", queues, body, **{"Content-Type": "text/plain"}) == 415
    assert status_of(broker, "GET", f"{queues}/{name}") == 404
    assert status_of(broker, "POST", queues, body, Origin=broker.url) == 201
    assert status_of(broker, "POST", queues, body) == 409


def bench(directory, *arguments):
    command = [BINARY, "bench", *arguments]
    result = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def measure(directory, options):
    """Runs briefly on a temporary broker, which must leave nothing behind."""
    (directory / "temp").mkdir()
    output = bench(directory, "--warmup=0s", "--duration=1s", "--temp-dir=temp", *options.split())
    (directory / "temp").rmdir()
    return output


@pytest.mark.parametrize(
    "options",
    [
        "--protocol mqtt --consumers 3",
        "--protocol mqtt --qos 1 --persistent-sessions",
        "--protocol amqp --durable --confirms --consumer-acks",
        "--protocol kafka",
        "--protocol mqtt --qos 1 --consume-protocol amqp",
        "--protocol amqp --confirms --consume-protocol kafka",
        "--protocol kafka --consume-protocol mqtt",
    ],
)
def test_bench_loses_nothing_on_a_broker_of_its_own(scratch, options):
    result = json.loads(measure(scratch, f"{options} --json -o result.json"))
    assert result == json.loads((scratch / "result.json").read_text())
    counts = result["counts"]
    assert counts["received"] == counts["published"] * result["settings"]["consumers"] > 0
    assert (counts["lost"], counts["duplicated"], counts["reordered"]) == (0, 0, 0)


@pytest.mark.parametrize("option", ["--backlog", "--queues=60"])
def test_bench_sends_a_count_of_messages_through_queues(scratch, option):
    options = (
        "--protocol amqp --durable --confirms --consumer-acks --messages 3k --temp-dir . --json"
    )
    counts = json.loads(bench(scratch, *options.split(), option))["counts"]
    assert (counts["published"], counts["received"], counts["lost"]) == (3000, 3000, 0)


def test_bench_compare_prints_runs_side_by_side_and_draws_them(scratch):
    labels = ["first", "<b&>"]
    for index, label in enumerate(labels):
        measure(scratch, f"--rate 2k --label {label} -o {index}.json")
    table = bench(scratch, "compare", "0.json", "1.json")
    assert any(all(label in line for label in labels) for line in table.splitlines())
    drawing = ElementTree.parse(scratch / "latency.svg").getroot()
    assert drawing.tag == "{http://www.w3.org/2000/svg}svg"
    assert all(label in "".join(drawing.itertext()) for label in labels)
