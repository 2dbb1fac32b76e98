"""The commands that show what is going on in a namespace, as its administrator runs them."""

import json
import subprocess
from functools import partial

import mqtt_client
import pika
import pytest
from broker import BINARY, HOST, PATIENCE_S, wait_for
from cli_client import DENIED, NOT_FOUND, Shell, failure, fields, rows, run, run_json
from mqtt_client import PERSISTENT, V5
from secured import EVERYTHING, running_secured

mqtt = mqtt_client.mqtt

HOSTILE = "\x1b[2J\r\nforged row\u2028\u202e\x9b"


@pytest.fixture(scope="module")
def broker():
    with running_secured() as broker:
        yield broker


@pytest.fixture
def namespace(broker, name):
    return broker.namespace(name)


@pytest.fixture
def admin(broker, namespace):
    return Shell.of(broker, namespace.user("boss", "admin"))


@pytest.fixture
def ann(namespace):
    return namespace.user("ann", **EVERYTHING)


@pytest.fixture
def connect(mqtt, ann):
    """Connects MQTT clients as `ann`, by their client ids."""
    return partial(mqtt, V5, user=ann.login, password=ann.password)


def assert_harmless(output, lines):
    text = output.decode()
    assert len(text.splitlines()) == lines
    assert text.replace("\n", "").isprintable()


def test_a_client_is_found_and_disconnected_by_either_id(broker, admin, ann, connect):
    pump = connect("pump/7 ?")
    pump.subscribe("a/#")
    login = pika.PlainCredentials(ann.name, ann.password)
    amqp = pika.BlockingConnection(
        pika.ConnectionParameters(HOST, broker.port, ann.namespace, login)
    )
    listed = {row[1]: row for row in rows(run(admin, "client", "list"))[1:]}
    assert (listed["mqtt"][-3:], listed["amqp"][-2:]) == (["ann", "pump/7", "?"], ["ann", "-"])

    for which in [listed["mqtt"][0], "pump/7 ?", "--client-id=pump/7 ?"]:
        shown = fields(run(admin, "client", "show", which))
        assert (shown["id"], shown["consumes"]) == (listed["mqtt"][0], "a/#")
    failure(admin, "client", "show", "--client-id", listed["mqtt"][0], status=NOT_FOUND)

    run(admin, "client", "disconnect", "pump/7 ?")
    pump.expect_close(0x98)
    assert run_json(admin, "client", "disconnect", listed["amqp"][0])[0]["protocol"] == "amqp"
    with pytest.raises(pika.exceptions.ConnectionClosedByBroker):
        amqp.sleep(PATIENCE_S)
    assert "client list" in failure(admin, "client", "disconnect", "absent", status=NOT_FOUND)


def test_a_session_shows_its_backlog_until_it_is_deleted(admin, connect):
    sleeper = connect("..", **PERSISTENT)
    sleeper.subscribe("a/#")
    sleeper.disconnect()
    wait_for(lambda: not run_json(admin, "session", "show", "..")[0]["connection"], "it to leave")
    run(admin, "publish", "a/b", "x")
    assert ["..", "ann", "-", "1h", "1", "1"] in rows(run(admin, "session", "list"))
    assert fields(run(admin, "session", "show", ".."))["subscriptions"] == "a/# (QoS 1)"
    assert "not connected" in failure(admin, "client", "show", "..", status=NOT_FOUND)
    run(admin, "session", "delete", "..")
    failure(admin, "session", "show", "..", status=NOT_FOUND)


def test_retained_messages_are_listed_to_the_last_page_and_cleared(admin, connect):
    topics = [f"many/{number:04} &=%" for number in range(2100)]
    publisher = connect("publisher")
    for topic in topics:
        publisher.publish(topic, b"x", qos=0, retain=True)
    publisher.publish("v1.0", "é" * 100, retain=True)

    def listed(*which):
        return [it["topic"] for it in run_json(admin, "retained", "list", *which)[0]["items"]]

    wait_for(lambda: listed() == [*topics, "v1.0"], "all of them")
    _, (topic, size, _, _, payload) = rows(run(admin, "retained", "list", r"v1\.0"))
    assert (topic, size, payload) == ("v1.0", "200", "é" * 20 + "...")
    assert run(admin, "retained", "clear", "many.*") == b"removed 2100 messages\n"
    assert listed() == ["v1.0"]
    assert run_json(admin, "retained", "clear", "--all") == [{"discarded": 1}]


def test_explain_shows_the_names_the_way_and_the_denial(namespace, admin, connect):
    namespace.create("queue", "work", "orders/#")
    namespace.create("stream", "history", "orders/+/new")
    namespace.create("queue", "other", "invoices/#")
    connect("watcher").subscribe("orders/eu/+")
    names, reached = run(admin, "explain", "orders.eu.new").split(b"\n\n")
    assert fields(names) == {
        "MQTT": "orders/eu/new",
        "AMQP": 'exchange "amq.topic", routing key "orders.eu.new"',
        "Kafka": "orders.eu.new",
    }
    assert rows(reached)[2:] == [
        ["queue", "work", "orders/#"],
        ["stream", "history", "orders/+/new"],
        ["client", "watcher", "orders/eu/+"],
    ]
    assert b"reach nothing" in run(admin, "explain", "nowhere")
    assert run_json(admin, "explain", r"v1\.0")[0]["topic"] == "v1.0"

    namespace.user("device", publish=["orders/%c/#"])
    asked = ["explain", "orders/eu/new", "--as-user=device"]
    assert b"\n\nAllowed: " in run(admin, *asked, "--client-id=eu")
    assert b"\n\nDenied: " in run(admin, *asked, "--client-id=us")
    failure(admin, "explain", "a", "--as-user=absent", status=NOT_FOUND)


def test_drops_say_which_message_where_and_why(broker, namespace, admin):
    assert b"no drop" in admin.cli("drops").stderr
    run(admin, "publish", "nowhere/1", "lost")
    failure(Shell.of(broker, namespace.user("idle")), "publish", "a/b", "no", status=DENIED)
    wait_for(lambda: len(run_json(admin, "drops")[0]["items"]) == 2, "both drops")
    lines = {row[2]: " ".join(row) for row in rows(run(admin, "drops"))[1:]}
    assert "nowhere/1 lost" in lines["no_route"]
    assert '"idle"' in lines["denied"] and "a/b no" in lines["denied"]
    assert b"lost" not in run(Shell.of(broker, namespace.user("eye", "monitor")), "drops")


def test_what_clients_have_written_cannot_steer_the_terminal(namespace, admin, connect):
    name = "a\u2028b\u202e"
    namespace.create("stream", "s", f"{name}/#")
    namespace.user(name)
    client = connect(name)
    client.subscribe(f"{name}/#")
    client.publish(f"{name}/1", HOSTILE, retain=True, UserProperty=[(name, name)])
    client.publish(f"lost/{name}", HOSTILE)
    for command, lines in [
        (["client", "list"], 2),
        (["client", "show", name], 10),
        (["session", "list"], 2),
        (["session", "show", name], 6),
        (["retained", "list"], 2),
        (["user", "list"], 4),
        (["drops"], 2),
        (["explain", f"{name}/1"], 8),
        (["stream", "peek", "s"], 7),
    ]:
        assert_harmless(run(admin, *command), lines)
        assert_harmless(run(admin, *command, "--json"), 1)
    assert run_json(admin, "retained", "list")[0]["items"][0]["preview"] == HOSTILE


def test_stream_peek_prints_the_newest_records_or_those_from_an_offset(namespace, admin, connect):
    namespace.create("stream", "s", "a")
    connect("publisher").publish("a", b"zero", b"one", b"two")

    def payloads(*options):
        lines = rows(run(admin, "stream", "peek", "s", *options))
        return [line[1] for line in lines if line[:1] == ["payload"]]

    assert payloads("--count=2") == ["one", "two"]
    assert payloads("--offset=0", "--count=2") == ["zero", "one"]
    assert b"ends at 3" in admin.cli("stream", "peek", "s", "--offset=3").stderr


def test_status_and_export_cover_what_the_user_may_see(broker, namespace, admin):
    namespace.create("queue", "work", "orders/#", max_length=5)
    run(admin, "publish", "orders/1", "x")
    title, totals, *_ = run(admin, "status").split(b"\n\n")
    assert namespace.name in title.decode() and fields(totals)["published"] == "1"
    assert b"SHARD" in run(broker, "status")
    assert run(broker, "status", "--namespace", namespace.name).startswith(title)
    failure(admin, "disk", status=DENIED)

    exported = json.loads(run(admin, "export"))
    assert [exported] == run_json(admin, "export") == [namespace.api("GET", "definitions")]
    (own,) = exported["namespaces"]
    assert [queue["name"] for queue in own["queues"]] == ["work"]
    everything = json.loads(run(broker, "export"))["namespaces"]
    assert own in everything and "default" in [it["name"] for it in everything]


def test_api_makes_any_request_and_health_needs_no_login(broker, namespace, admin):
    assert run_json(admin, "api", "queues", '{"name": "q"}')[0]["name"] == "q"
    published = run(admin, "api", "publish", "-", input=b'{"queue": "q", "payload": "x"}')
    assert json.loads(published) == {"outcome": "routed"}
    assert f'namespace="{namespace.name}"' in run(admin, "api", "/metrics").decode()
    assert "paths" in run_json(admin, "api", "/api/v1/openapi.json")[0]
    assert run_json(admin, "api", "-X", "delete", "queues/q") == [{"discarded": 1}]
    failure(admin, "api", "queues/q", status=NOT_FOUND)

    assert run_json(Shell(broker.url), "health") == [{"state": "ready"}]
    assert run(Shell(broker.url), "health", "--alive").endswith(b"is alive\n")


def test_bash_completes_commands_and_flags():
    def complete(line):
        script = f"""
            source <("$0" completions bash)
            COMP_WORDS=({line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _trifurca trifurca "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"
            echo "${{COMPREPLY[@]}}"
        """
        return subprocess.check_output(["bash", "-c", script, BINARY], text=True).split()

    assert complete("trifurca names") == ["namespace"]
    assert complete("trifurca user create --deny") == ["--deny-publish", "--deny-subscribe"]


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_other_shells_get_their_scripts(shell):
    assert b"max-publish-rate" in subprocess.check_output([BINARY, "completions", shell])
