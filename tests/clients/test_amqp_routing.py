"""AMQP: where each type of exchange sends a message, and how other protocols see that."""

from decimal import Decimal

import amqp_client
import pika
import pytest
from amqp_client import Consumer, bound, drain, numbered
from mqtt_client import V5, Client
from pika.exceptions import UnroutableError

connect, channel, queue = amqp_client.connect, amqp_client.channel, amqp_client.queue


def declare(channel, name, kind, alternate=None):
    arguments = alternate and {"alternate-exchange": alternate}
    channel.exchange_declare(name, kind, arguments=arguments)
    return name


def publish(channel, exchange, key="", body=b"", headers=None, mandatory=False):
    channel.basic_publish(exchange, key, body, pika.BasicProperties(headers=headers), mandatory)


def matches(channel, exchange, patterns, keys):
    """For each binding key, the routing keys that reach it."""
    queues = {pattern: bound(channel, exchange, pattern) for pattern in patterns}
    for key in keys:
        publish(channel, exchange, key, key.encode())
    return {it: [body.decode() for body in drain(channel, queues[it])] for it in patterns}


def test_a_direct_exchange_takes_every_key_literally(channel, name):
    keys = ["", "a", "a.b", "a/b", "a.*", "#", "+", "%", "$a", "."]
    found = matches(channel, declare(channel, name, "direct"), keys, keys)
    assert found == {key: [key] for key in keys}


def test_a_fanout_exchange_ignores_keys(channel, name):
    keys = ["", "a", "a.b", "$a"]
    found = matches(channel, declare(channel, name, "fanout"), ["", "b"], keys)
    assert found == {"": keys, "b": keys}


def test_the_empty_key_has_no_word_except_in_amq_topic(channel, name):
    keys = ["", "a", "a.b", ".", "$a"]
    expected = {"": [""], "#": keys, "*": ["a", "$a"], "*.*": ["a.b", "."], "a.#": ["a", "a.b"]}
    assert matches(channel, declare(channel, name, "topic"), expected, keys) == expected
    # Every topic has a level, and the keys of amq.topic are the topics.
    expected["*"].insert(0, "")
    assert matches(channel, "amq.topic", expected, keys) == expected


def test_a_headers_exchange_matches_all_or_any_by_type_and_value(channel, name):
    messages = {
        b"none": None,
        b"a": {"a": 1},
        b"text": {"a": "1"},
        b"both": {"a": 1, "b": "x", "more": True},
        b"x": {"x-c": Decimal("1.5")},
    }
    cases = [
        ({}, list(messages)),
        ({"a": 1, "b": "x"}, [b"both"]),
        ({"x-match": "all", "a": 1, "x-c": 0}, [b"a", b"both"]),
        ({"x-match": "any", "a": "1", "b": "x", "x-c": None}, [b"text", b"both"]),
        ({"x-match": "any"}, []),
        ({"a": None}, [b"a", b"text", b"both"]),
        ({"x-match": "all-with-x", "x-c": Decimal("1.5")}, [b"x"]),
        ({"x-match": "any-with-x", "x-c": None, "more": True}, [b"both", b"x"]),
    ]
    declare(channel, name, "headers")
    queues = [bound(channel, name, "ignored", **arguments) for arguments, _ in cases]
    for body, headers in messages.items():
        publish(channel, name, "any", body, headers)
    assert [drain(channel, queue) for queue in queues] == [bodies for _, bodies in cases]


@pytest.mark.parametrize("kind", ["fanout", "topic", "headers"])
def test_bindings_that_differ_deliver_once_until_the_last_is_gone(channel, queue, kind):
    declare(channel, queue, kind)
    bindings = [("#", {}), ("#", {"a": 1}), ("k", {"a": 1})]
    for key, arguments in bindings * 2:
        channel.queue_bind(queue, queue, key, arguments)
    for body, (key, arguments) in zip(numbered(0, 3), bindings, strict=True):
        publish(channel, queue, "k", body, {"a": 1})
        channel.queue_unbind(queue, queue, key, arguments)
    publish(channel, queue, "k", b"none", {"a": 1})
    assert drain(channel, queue) == numbered(0, 3)


@pytest.mark.parametrize("suffix", ["", ".a/b +#%2F é"])
def test_a_delivery_shows_the_exchange_and_key_of_its_publish(channel, name, suffix):
    exchange, inner = declare(channel, name + suffix, "fanout"), f"{name}-inner"
    channel.exchange_bind(declare(channel, inner, "topic"), exchange)
    consumer, keys = Consumer(channel, bound(channel, inner, "#")), ["", "a.b/c", "$+#%", "k" * 255]
    for key in keys:
        publish(channel, exchange, key)
    got = [(m.exchange, m.routing_key, p.headers) for m, p, _ in consumer.take(len(keys))]
    assert got == [(exchange, key, None) for key in keys]


def test_a_cycle_of_exchanges_delivers_once_and_in_order(channel, queue, name):
    ring = [declare(channel, name + kind, kind) for kind in ("topic", "fanout", "headers")]
    ring.append("amq.topic")
    for source, destination in zip(ring, ring[1:] + ring[:1], strict=True):
        channel.exchange_bind(destination, source, name)
        channel.queue_bind(queue, source, name)
    for body, exchange in zip(numbered(0, 8), ring * 2, strict=True):
        publish(channel, exchange, name, body)
    assert drain(channel, queue) == numbered(0, 8)


def test_each_exchange_on_the_way_applies_its_own_rule(channel, name):
    outer, inner = declare(channel, name, "topic"), declare(channel, f"{name}-inner", "direct")
    channel.exchange_bind(inner, outer, "a.*")
    queue = bound(channel, inner, "a.b")
    channel.queue_bind(queue, inner, "b.b")
    publish(channel, outer, "a.b", b"through", mandatory=True)
    for key in ("a.c", "b.b"):
        with pytest.raises(UnroutableError):
            publish(channel, outer, key, mandatory=True)
    channel.exchange_unbind(inner, outer, "a.*")
    publish(channel, outer, "a.b", b"cut off")
    assert drain(channel, queue) == [b"through"]


def test_alternates_get_only_what_matched_nothing_before_them(channel, name):
    declare(channel, name, "direct", alternate=f"{name}2")
    first = bound(channel, name, "a")
    with pytest.raises(UnroutableError):
        publish(channel, name, "b", mandatory=True)
    declare(channel, f"{name}2", "topic", alternate=f"{name}3")
    declare(channel, f"{name}3", "direct", alternate=name)
    second, third = bound(channel, f"{name}2", "*"), bound(channel, f"{name}3", "c.c")
    for key in ("a", "b", "c.c"):
        publish(channel, name, key, key.encode(), mandatory=True)
    with pytest.raises(UnroutableError):
        publish(channel, name, "d.d", mandatory=True)
    method, _, body = channel.basic_get(third)
    assert (method.exchange, method.routing_key, body) == (name, "c.c", b"c.c")
    assert [drain(channel, it) for it in (first, second, third)] == [[b"a"], [b"b"], []]


def test_mqtt_taps_and_feeds_an_exchange(broker, channel, name):
    queue = bound(channel, declare(channel, name, "headers"), count=3)
    client = Client(broker, V5)
    client.subscribe(f"$exchange/{name}/a/#")
    publish(channel, name, "a.b", b"tapped", mandatory=True)
    (tapped,) = client.take(1)
    assert (tapped.topic, tapped.payload) == (f"$exchange/{name}/a/b", b"tapped")
    for count in ("2", "3"):
        client.publish(f"$exchange/{name}/c/d", count, UserProperty=[("count", count)])
    method, _, body = channel.basic_get(queue)
    assert (method.exchange, method.routing_key, method.message_count) == (name, "c.d", 0)
    assert body == b"3"
    client.disconnect()
