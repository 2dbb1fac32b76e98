"""AMQP: declaring, binding and deleting exchanges."""

import amqp_client
import pika
import pytest
from amqp_client import Consumer, bound, drain, refused
from pika.exceptions import ChannelClosedByBroker
from queues import three_shards

connect, channel, queue = amqp_client.connect, amqp_client.channel, amqp_client.queue
pytestmark = three_shards


def exists(channel, exchange):
    try:
        channel.connection.channel().exchange_declare(exchange, passive=True)
    except ChannelClosedByBroker as error:
        assert error.reply_code == 404
        return False
    return True


@pytest.mark.parametrize(
    ("exchange", "kind"),
    [
        ("amq.direct", "direct"),
        ("amq.fanout", "fanout"),
        ("amq.topic", "topic"),
        ("amq.headers", "headers"),
        ("amq.match", "headers"),
    ],
)
def test_a_built_in_exchange_can_be_declared_as_it_is_and_not_deleted(channel, exchange, kind):
    assert exists(channel, exchange)
    channel.exchange_declare(exchange, kind, durable=True)
    with refused(406, "durable"):
        channel.connection.channel().exchange_declare(exchange, kind)
    with refused(403, exchange):
        channel.exchange_delete(exchange)


def test_the_default_exchange_and_the_prefix_are_reserved(channel, queue):
    for text, attempt in [
        ("default exchange", lambda other: other.exchange_declare("", durable=True)),
        ("default exchange", lambda other: other.exchange_declare("", passive=True)),
        ("default exchange", lambda other: other.exchange_delete("")),
        ("default exchange", lambda other: other.queue_bind(queue, "", "a")),
        ("default exchange", lambda other: other.queue_unbind(queue, "", "a")),
        ("default exchange", lambda other: other.exchange_bind("amq.direct", "")),
        ("default exchange", lambda other: other.exchange_bind("", "amq.direct")),
        ("amq.mine", lambda other: other.exchange_declare("amq.mine")),
        ("amq.mine", lambda other: other.exchange_delete("amq.mine")),
    ]:
        with refused(403, text):
            attempt(channel.connection.channel())


def test_a_redeclaration_must_agree_unless_it_is_passive(channel, name):
    for _ in range(2):
        channel.exchange_declare(name, "topic")
    channel.exchange_declare(name, "anything", passive=True, durable=True)
    for text, change in {
        "type": {"exchange_type": "direct"},
        "durable": {"durable": True},
        "auto_delete": {"auto_delete": True},
        "internal": {"internal": True},
        "alternate-exchange": {"arguments": {"alternate-exchange": "other"}},
    }.items():
        with refused(406, text):
            options = {"exchange_type": "topic", **change}
            channel.connection.channel().exchange_declare(name, **options)


def test_an_unknown_type_is_refused_by_name(channel, name):
    with refused(406, "x-consistent-hash"):
        channel.connection.channel().exchange_declare(name, "x-consistent-hash")
    assert not exists(channel, name)


def test_the_delayed_message_type_routes_as_the_type_that_it_names(channel, name):
    channel.exchange_declare(name, "x-delayed-message", arguments={"x-delayed-type": "topic"})
    queue = bound(channel, name, "a.*")
    channel.basic_publish(name, "a.b", b"later", pika.BasicProperties(headers={"x-delay": 200}))
    channel.basic_publish(name, "a.b", b"now")
    assert Consumer(channel, queue).bodies(2) == [b"now", b"later"]
    with refused(406, "x-delayed-type"):
        channel.exchange_declare(name, "x-delayed-message")


def test_binding_needs_both_ends_and_removing_what_is_missing_succeeds(channel, queue, name):
    for destination, source in [(name, "amq.direct"), ("amq.direct", name)]:
        with refused(404, name):
            channel.connection.channel().exchange_bind(destination, source)
        channel.exchange_unbind(destination, source)
    channel.queue_unbind(queue, name, "a")
    channel.queue_unbind(f"{queue}x", "amq.direct", "a")
    channel.exchange_delete(name)


def test_a_deleted_exchange_takes_its_bindings_with_it(channel, name):
    channel.exchange_declare(name, "fanout")
    channel.exchange_bind(name, "amq.direct", name)
    queue = bound(channel, name)
    with refused(406, "in use"):
        channel.connection.channel().exchange_delete(name, if_unused=True)
    channel.exchange_delete(name)
    assert not exists(channel, name)
    channel.exchange_declare(name, "fanout")
    other = bound(channel, name)
    channel.basic_publish("amq.direct", name, b"upstream")
    channel.basic_publish(name, "", b"own")
    assert (drain(channel, queue), drain(channel, other)) == ([], [b"own"])


def test_an_auto_delete_exchange_goes_with_the_last_binding_from_it(channel, name):
    upstream = f"{name}-upstream"
    for exchange in (name, upstream):
        channel.exchange_declare(exchange, auto_delete=True)
    channel.exchange_bind(name, upstream)
    unbound, deleted = bound(channel, name, "a"), bound(channel, name, "a")
    channel.queue_unbind(unbound, name, "a")
    assert exists(channel, name)
    channel.queue_delete(deleted)
    assert not exists(channel, name) and not exists(channel, upstream)


def test_an_internal_exchange_is_fed_only_by_others(channel, name):
    channel.exchange_declare(name, "fanout", internal=True)
    channel.exchange_bind(name, "amq.direct", name)
    queue, other = bound(channel, name), channel.connection.channel()
    other.confirm_delivery()
    with refused(403, "internal"):
        other.basic_publish(name, "", b"refused")
    channel.basic_publish("amq.direct", name, b"passed on")
    assert drain(channel, queue) == [b"passed on"]


def test_nothing_that_follows_a_publish_to_a_missing_exchange_is_taken(channel, queue):
    other = channel.connection.channel()
    with refused(404, f"{queue}x"):
        for exchange, body in [("", b"before"), (f"{queue}x", b"lost"), ("", b"after")]:
            other._impl.basic_publish(exchange, queue, body)
        other.basic_qos()
    channel.basic_publish("", queue, b"marker")
    assert drain(channel, queue) == [b"before", b"marker"]
