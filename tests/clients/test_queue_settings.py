"""A setting means the same from AMQP, the CLI and the API, and most may change on a live queue."""

import re

import pytest
from broker import ROOT, wait_for
from parties import numbered, payloads
from queues import BRIEF_MS, LONG_MS, api_error, channel_error, deaths, three_shards

pytestmark = three_shards

# Each setting's API field, with a value as AMQP, the CLI and the API take it.
EXAMPLES = {
    "quorum": ("quorum", None, True),
    "topic_endpoint": (True, None, True),
    "single_active_consumer": (True, None, True),
    "max_priority": (5, "5", 5),
    "expires_ms": (7_200_000, "2h", 7_200_000),
    "grace_ms": (30_000, "30s", 30_000),
    "message_ttl_ms": (500, "500ms", 500),
    "max_length": (1000, "1000", 1000),
    "max_bytes": (64 << 20, "64MiB", 64 << 20),
    "overflow": ("reject-publish", "reject-publish", "reject-publish"),
    "ack_timeout_ms": (60_000, "1m", 60_000),
    "delivery_limit": (3, "3", 3),
    "retry_delay_ms": (1000, "1s", 1000),
    "retry_max_delay_ms": (60_000, "1m", 60_000),
    "dead_letter_exchange": ("amq.direct", "amq.direct", "amq.direct"),
    "dead_letter_key": ("dead", "dead", "dead"),
}
NEEDS = {"retry_max_delay_ms": ["retry_delay_ms"], "dead_letter_key": ["dead_letter_exchange"]}


def documented():
    """The manual's table of settings: each API field's AMQP argument and CLI flag."""
    row = r"^\| `(x-[\w-]+)[^|]*\| `(--[\w-]+)[^|]*\| `(\w+)`"
    rows = re.findall(row, (ROOT / "docs/queues.md").read_text(), re.M)
    return {field: (argument, flag) for argument, flag, field in rows}


def test_the_manual_lists_every_setting(broker, queues):
    state = {"ready", "ready_bytes", "delayed", "unacked", "consumers", "replay", "flow"}
    others = {"kind", "name", "filters", "bindings", "durable", "exclusive", "auto_delete"}
    assert documented().keys() == broker.show("queue", queues.declare()).keys() - state - others
    assert documented().keys() == EXAMPLES.keys()


@pytest.mark.parametrize("field", EXAMPLES)
def test_the_three_spellings_in_the_manual_make_the_same_queue(broker, queues, name, field):
    spellings, fields = documented(), [field, *NEEDS.get(field, [])]
    auto_delete = field == "grace_ms"
    arguments = {spellings[it][0]: EXAMPLES[it][0] for it in fields}
    flags = [word for it in fields for word in (spellings[it][1], EXAMPLES[it][1]) if word]
    settings = {it: EXAMPLES[it][2] for it in fields}

    queues.cli("queue", "create", f"{name}-cli", *flags, *["--auto-delete"] * auto_delete)
    broker.create("queue", f"{name}-api", auto_delete=auto_delete, **settings)
    for queue in [f"{name}-amqp", f"{name}-cli", f"{name}-api"]:
        queues.amqp.channel.queue_declare(
            queue, durable=True, auto_delete=auto_delete, arguments=arguments
        )
        assert queues.state(queue, *fields) == settings


@pytest.mark.parametrize("before", [{}, {"message_ttl": LONG_MS}], ids=["first", "shorter"])
def test_a_new_ttl_applies_to_the_backlog(queues, before):
    queue, dead = queues.declare(**before), queues.declare("-dead")
    queues.send(queue, b"old")
    queues.update(queue, message_ttl_ms=BRIEF_MS, dead_letter_exchange="", dead_letter_key=dead)
    assert deaths(queues.take(dead, 1)[0]) == [(queue, "expired", 1)]


def test_a_lower_limit_trims_the_backlog_and_a_cleared_one_lets_it_grow(queues):
    queue = queues.declare(max_length=10)
    queues.send(queue, *numbered(0, 5))
    queues.cli("queue", "update", queue, "--max-length", "2")
    queues.wait(queue, ready=2)
    queues.update(queue, max_length=None)
    queues.send(queue, *numbered(5, 20))
    assert payloads(queues.drain(queue)) == numbered(3, 20)


def test_a_new_ack_timeout_and_expiry_apply_to_a_consumer_that_is_attached(queues):
    queue = queues.declare(expires=LONG_MS)
    queues.consume(queue)
    queues.update(queue, ack_timeout_ms=BRIEF_MS, expires_ms=BRIEF_MS)
    queues.send(queue, b"slow")
    wait_for(lambda: not queues.exists(queue), "the consumer to time out, and the queue to expire")


def test_a_declaration_must_agree_with_the_first_or_the_present_settings(queues):
    queue = queues.declare(max_length=10)
    queues.update(queue, max_length=20)
    with channel_error(406, "x-max-length"):
        queues.declare(by=queues.connect(), max_length=15)
    for max_length in [20, 10]:
        queues.declare(max_length=max_length)
    queues.wait(queue, max_length=20)


@pytest.mark.parametrize(
    "change",
    [
        {"durable": False},
        {"auto_delete": True},
        {"quorum": True},
        {"topic_endpoint": True},
        {"single_active_consumer": True},
        {"max_priority": 3},
    ],
    ids=lambda change: next(iter(change)),
)
def test_what_a_queue_keeps_for_life_cannot_change(queues, change):
    queue = queues.declare()
    before = queues.state(queue, *change)
    with api_error(422, next(iter(change))):
        queues.update(queue, **change)
    assert queues.state(queue, *change) == before
