"""AMQP: which arguments of queues, exchanges, bindings and consumers are taken."""

import amqp_client
import pytest
from amqp_client import Consumer, drain, refused, send, wait_for_queue
from broker import wait_for
from queues import three_shards

connect, channel, queue = amqp_client.connect, amqp_client.channel, amqp_client.queue
pytestmark = three_shards


def cases(values_by_name):
    pairs = [(key, value) for key, values in values_by_name.items() for value in values]
    return pytest.mark.parametrize(("key", "value"), pairs)


@cases(
    {
        "x-message-ttl": ["1", -1, None, True, 10**12],
        "x-expires": [0],
        "x-max-length": [-1],
        "x-max-length-bytes": ["1"],
        "x-max-priority": [256],
        "x-overflow": ["other", 1],
        "x-single-active-consumer": ["true"],
        "x-delivery-limit": ["3"],
        "x-dead-letter-exchange": [1, b"x"],
        "x-dead-letter-strategy": ["other"],
        "x-queue-mode": ["other"],
        "x-queue-version": [3],
        "x-queue-type": ["other"],
        "x-max-age": ["1D"],
        "x-stream-max-segment-size-bytes": [1000],
        "x-consumer-timeout": [0],
        "x-retry-delay": [0],
        "x-grace-period": [-1],
        "x-topic-endpoint": [1],
    }
)
def test_a_wrong_queue_argument_is_named_and_creates_nothing(channel, name, key, value):
    with refused(406, key):
        channel.connection.channel().queue_declare(name, durable=True, arguments={key: value})
    with refused(404):
        channel.queue_declare(name, passive=True)


@cases(
    {
        "x-priority": ["1", None],
        "x-stream-offset": ["first"],
        "x-consumer-timeout": [0],
        "x-topic-filter": [1],
        "x-replay-from": [1, "2026-13-01"],
        "x-replay-stream": ["without a start"],
    }
)
def test_a_wrong_consumer_argument_is_named(channel, queue, key, value):
    with refused(406, key):
        Consumer(channel, queue, arguments={key: value})


def test_a_wrong_exchange_or_binding_argument_is_named(channel, queue, name):
    with refused(406, "alternate-exchange"):
        channel.connection.channel().exchange_declare(name, arguments={"alternate-exchange": 1})
    for mode in ("some", 1):
        with refused(406, "x-match"):
            channel.connection.channel().queue_bind(queue, "amq.headers", "", {"x-match": mode})


def test_settings_that_contradict_each_other_are_refused(channel, name):
    for durable, arguments in [
        (False, {"x-queue-type": "quorum"}),
        (True, {"x-dead-letter-routing-key": "without an exchange"}),
    ]:
        with refused(406):
            channel.connection.channel().queue_declare(name, durable=durable, arguments=arguments)


def test_hints_and_unknown_arguments_are_harmless(channel, name):
    hints = {"x-queue-mode": "lazy", "x-queue-leader-locator": "balanced", "x-ha-policy": [1]}
    channel.queue_declare(name, durable=True, arguments=hints)
    send(channel, name, b"kept")
    hints = {"x-cancel-on-ha-failover": True, "x-priority": 1 << 40, "own": None}
    assert Consumer(channel, name, arguments=hints).bodies(1) == [b"kept"]


def test_a_redeclaration_must_repeat_the_arguments(channel, name):
    channel.queue_declare(name, durable=True, arguments={"x-message-ttl": 5000})
    for arguments in ({}, {"x-message-ttl": 5001}):
        with refused(406, "x-message-ttl"):
            channel.connection.channel().queue_declare(name, durable=True, arguments=arguments)
    channel.queue_declare(name, durable=True, arguments={"x-message-ttl": 5000})


def test_a_quorum_queue_works_and_is_warned_of(broker, channel, name):
    quorum = {"x-queue-type": "quorum", "x-quorum-initial-group-size": 3, "x-delivery-limit": -1}
    channel.queue_declare(name, durable=True, arguments=quorum)
    send(channel, name, b"kept")
    wait_for_queue(broker, name, ready=1, delivery_limit=None)
    assert drain(channel, name) == [b"kept"]
    wait_for(lambda: "is declared as quorum, but is not replicated" in broker.log, "the warning")
    with refused(406, "x-queue-type"):
        channel.queue_declare(name, durable=True)
