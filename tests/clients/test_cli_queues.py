"""The command line's queue settings, peek, purge, redrive, exchanges and message options."""

import pika
import pytest
from broker import wait_for
from cli_client import Terminal, consuming, failure, fields, rows, run, run_json, run_line
from parties import Amqp, KafkaProducer, Mqtt, drain_queue, payloads

# A flag, the API's field and value, and the label and text of `show`.
SETTINGS = [
    ("--temporary", "durable", False, "durable", "no"),
    ("--auto-delete", "auto_delete", True, "auto-delete", "yes"),
    ("--topic-endpoint", "topic_endpoint", True, "topic endpoint", "yes"),
    ("--single-active-consumer", "single_active_consumer", True, "single active consumer", "yes"),
    ("--max-priority=9", "max_priority", 9, "max priority", "9"),
    ("--expires=2h", "expires_ms", 7_200_000, "expires", "2h"),
    ("--grace=90s", "grace_ms", 90_000, "grace", "1m 30s"),
    ("--message-ttl=500ms", "message_ttl_ms", 500, "message TTL", "500ms"),
    ("--max-length=0", "max_length", 0, "max length", "0"),
    ("--max-bytes=64MiB", "max_bytes", 64 << 20, "max bytes", "64 MiB"),
    ("--overflow=reject-publish", "overflow", "reject-publish", "overflow", "reject-publish"),
    ("--ack-timeout=30s", "ack_timeout_ms", 30_000, "ack timeout", "30s"),
    ("--delivery-limit=3", "delivery_limit", 3, "delivery limit", "3"),
    ("--retry-delay=1s", "retry_delay_ms", 1000, "retry delay", "1s"),
    ("--retry-max-delay=1m", "retry_max_delay_ms", 60_000, "retry max delay", "1m"),
]
FOR_LIFE, CHANGEABLE = SETTINGS[:5], SETTINGS[5:]
EMPTY = {"ready": "0", "ready bytes": "0 B", "delayed": "0", "unacked": "0", "consumers": "0"}


@pytest.fixture
def broker(own_broker):
    """The number of shards does not matter to the command line."""
    return own_broker


def test_each_flag_sets_its_field_and_show_prints_only_what_is_set(broker):
    (created,) = run_json(broker, "queue", "create", "full", *[it[0] for it in SETTINGS])
    assert {it[1]: it[2] for it in SETTINGS}.items() <= created.items()
    shown = {"name": "full"} | {it[3]: it[4] for it in SETTINGS} | EMPTY
    assert fields(run(broker, "queue", "show", "full")) == shown
    run(broker, "queue", "create", "plain")
    shown = {"name": "plain", "durable": "yes"} | EMPTY
    assert fields(run(broker, "queue", "show", "plain")) == shown


def test_update_sets_and_clears_all_but_the_settings_for_life(broker):
    plain = broker.create("queue", "q", auto_delete=True)
    flags = [it[0] for it in CHANGEABLE] + ["--dead-letter-exchange=x", "--dead-letter-key=k"]
    values = {it[1]: it[2] for it in CHANGEABLE} | {"dead_letter_exchange": "x"}
    values["dead_letter_key"] = "k"
    assert run_json(broker, "queue", "update", "q", *flags) == [plain | values]
    clear = [f"--clear={flag[2:].split('=')[0]}" for flag in flags]
    assert run_json(broker, "queue", "update", "q", *clear) == [plain]

    broker.create("queue", "fixed")
    for flag, field, *_ in FOR_LIFE:
        assert f'"{field}" for life' in failure(broker, "queue", "update", "fixed", flag)


def test_amqp_agrees_with_a_queue_that_the_command_line_has_made(broker):
    run_line(broker, "queue create q --quorum --delivery-limit 5 --dead-letter-queue dead")
    arguments = {"x-queue-type": "quorum", "x-delivery-limit": 5}
    arguments |= {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"}
    with Amqp(broker) as amqp:
        assert (
            amqp.channel.queue_declare("q", durable=True, arguments=arguments).method.queue == "q"
        )


@pytest.mark.parametrize(
    ("flag", "shown"),
    [
        ("--dead-letter-queue=dead", 'queue "dead"'),
        ("--dead-letter-topic=dead/v1.0", "topic dead/v1.0"),
        ("--dead-letter-exchange=amq.fanout", 'exchange "amq.fanout", with their own key'),
    ],
)
def test_each_spelling_of_a_dead_letter_target_reaches_it(broker, flag, shown):
    broker.create("queue", "dead", "dead/v1.0")
    run(broker, "queue", "bind", "dead", "--exchange=amq.fanout")
    run(broker, "queue", "create", "q", flag)
    assert fields(run(broker, "queue", "show", "q"))["dead letters"] == shown
    run(broker, "send", "q", "brief", "--ttl=1ms")
    assert run(broker, "consume", "--queue=dead", "--count=1") == b"brief\n"
    counters = fields(run(broker, "status").split(b"\n\n")[2])
    assert (counters["expired"], counters["dead-lettered"]) == ("1", "1")
    (cleared,) = run_json(broker, "queue", "update", "q", f"--clear={flag[2:].split('=')[0]}")
    assert (cleared["dead_letter_exchange"], cleared["dead_letter_key"]) == (None, None)


def test_a_message_is_sent_with_its_priority_delay_and_id(broker):
    broker.create("queue", "q", "a", max_priority=9)
    run(broker, "send", "q", "later", "--delay=1h", "--priority=9")
    run(broker, "send", "q", "low", "--ttl=90500ms")
    run(broker, "publish", "a", "high", "--priority=5", "--message-id=m1")
    high, low, later = run_json(broker, "queue", "peek", "q")[0]["items"]
    assert [it["payload"] for it in (high, low, later)] == ["high", "low", "later"]
    assert low["due_at_ms"] is None
    assert (later["due_at_ms"] - later["published_at_ms"]) // 60_000 == 60
    high, low = (it.native[1] for it in drain_queue(broker, "q"))
    assert (high.priority, high.message_id, low.expiration) == (5, "m1", "90500")


def test_a_send_to_a_full_queue_fails(broker):
    broker.create("queue", "q", max_length=0, overflow="reject-publish")
    assert "full" in failure(broker, "send", "q", "x")


def test_peek_shows_every_protocols_messages_and_purge_discards_them(broker):
    broker.create("queue", "q", "a")
    for protocol in (Mqtt, Amqp, KafkaProducer):
        with protocol(broker) as publisher:
            publisher.publish("a", b"\xff", headers={"by": protocol.__name__})
    items = run_json(broker, "queue", "peek", "q", "--skip=1")[0]["items"]
    assert [(it["topic"], it["payload_base64"], it["headers"][0]) for it in items] == [
        ("a", "/w==", {"name": "by", "value": by}) for by in ("Amqp", "KafkaProducer")
    ]
    shown = fields(run(broker, "queue", "peek", "q", "--count=1"))
    assert shown.pop("published").endswith("Z")
    assert shown == {"message": "1", "topic": "a", "header": "by: Mqtt", "payload": r"\xff"}
    assert run(broker, "queue", "purge", "q") == b'discarded 3 messages from queue "q"\n'
    assert b"no message waits" in broker.cli("queue", "peek", "q").stderr


def test_peek_cannot_steer_or_flood_a_terminal(broker):
    broker.create("queue", "q", "a")
    with Amqp(broker) as amqp:
        amqp.publish("a", b"\x1b[2J" + b"x" * 100_000, headers={"\x1b]0;": "\u202e\r\x9b"})
    with Terminal(broker, "queue", "peek", "q") as terminal:
        assert terminal.finish() == 0
    screen = terminal.screen
    assert screen.replace("\r\n", "").isprintable() and len(screen) < 2000
    assert r"\u{1b}[2Jxxx" in screen and "(100004 bytes)" in screen


def test_redrive_works_through_many_rounds_and_counts_what_it_keeps_once(broker):
    broker.create("queue", "dead", "stray")
    target = {"dead_letter_exchange": "", "dead_letter_key": "dead"}
    broker.create("queue", "q", "a", max_length=0, **target)
    jobs = [b"%d" % number for number in range(300)]
    with Mqtt(broker) as mqtt:
        mqtt.publish("stray", b"never died")
        mqtt.publish("a", *jobs)
    wait_for(lambda: broker.show("queue", "dead")["ready"] == 301, "the dead letters")
    run(broker, "queue", "update", "q", "--clear=max-length")

    assert run_json(broker, "queue", "redrive", "dead", "--count=50")[0]["moved"] == 50
    assert run(broker, "queue", "redrive", "dead").startswith(b"moved 250 messages; kept 1 ")
    assert run(broker, "queue", "redrive", "dead", "--to=q") == b"moved 1 message\n"
    assert payloads(drain_queue(broker, "q")) == [*jobs, b"never died"]
    assert '"absent"' in failure(broker, "queue", "redrive", "dead", "--to=absent", status=3)


def test_redrive_ends_although_its_messages_die_again(broker):
    broker.create("queue", "dead")
    broker.create("queue", "q", "a", max_length=0, dead_letter_exchange="", dead_letter_key="dead")
    with Mqtt(broker) as mqtt:
        mqtt.publish("a", *[b"x"] * 100)
    wait_for(lambda: broker.show("queue", "dead")["ready"] == 100, "the dead letters")
    assert run_json(broker, "queue", "redrive", "dead") == [{"moved": 100, "kept": 0}]


def test_exchanges_are_created_bound_shown_and_deleted(broker):
    assert (
        run(broker, "exchange", "create", "spare", "--type=fanout") == b'created exchange "spare"\n'
    )
    run_line(broker, "exchange create front --type topic --alternate spare")
    run_line(broker, "exchange create back --type headers --internal --temporary")
    run_line(broker, "exchange bind back --exchange front --key a.*")
    broker.create("queue", "q")
    terms = ["q", "--exchange=back", "--argument=n:=5", "--argument=kind=a=b"]
    bound = fields(run(broker, "queue", "bind", *terms))
    assert bound["bindings"] == 'from "back", kind=a=b, n:=5'
    assert fields(run(broker, "exchange", "show", "back")) == {
        "name": "back",
        "bindings": 'from "front", key "a.*"',
        "type": "headers",
        "durable": "no",
        "internal": "yes",
        "routes": "1",
    }
    assert ["front", "topic", "yes", "1"] in rows(run(broker, "exchange", "list"))

    with Amqp(broker) as amqp:
        arguments = {"alternate-exchange": "spare"}
        amqp.channel.exchange_declare("front", "topic", durable=True, arguments=arguments)
        for number in (4, 5):
            properties = pika.BasicProperties(headers={"n": number, "kind": "a=b"})
            amqp.channel.basic_publish("front", "a.b", b"%d" % number, properties)
    assert payloads(drain_queue(broker, "q")) == [b"5"]
    assert run_json(broker, "queue", "unbind", *terms)[0]["bindings"] == []
    assert run(broker, "exchange", "delete", "front") == b'deleted exchange "front"\n'
    assert broker.show("exchange", "back")["bindings"] == []


def test_consume_supplies_a_topic_endpoints_filter(broker):
    run(broker, "queue", "create", "q", "--topic-endpoint", "--bind=old")
    run(broker, "publish", "old", "stale")
    with consuming(broker, "--queue=q", "--bind=new.*", "--priority=-1", "--count=1") as process:
        run(broker, "publish", "new.a", "fresh")
        assert process.stdout.read() == b"fresh\n"
    assert broker.show("queue", "q")["filters"] == ["new/+"]


def test_a_new_dead_letter_exchange_does_not_inherit_the_old_key(broker):
    def update(*flags):
        (queue,) = run_json(broker, "queue", "update", "q", *flags)
        return queue["dead_letter_exchange"], queue["dead_letter_key"]

    run_line(broker, "queue create q --dead-letter-queue dead")
    assert update("--max-length=1") == ("", "dead")
    assert update("--dead-letter-exchange=x") == ("x", None)
    assert update("--dead-letter-exchange=y", "--dead-letter-key=k") == ("y", "k")
    assert update("--dead-letter-key=other") == ("y", "other")
