"""What a queue remembers after `kill -9`, with another number of shards."""

import pytest
from broker import wait_for
from parties import KafkaProducer, Mqtt, dotted, numbered, payloads
from queues import BRIEF_MS, LONG_MS, channel_error, deaths, delivery_count, not_before


@pytest.fixture
def broker(own_broker):
    return own_broker


def sync(queues, queue):
    """Deliveries and acks have no answer, but are on disk once a later message of the queue is."""
    queues.send(queue, b"sync", headers={"x-delay": LONG_MS})


def test_settings_survive_whether_declared_or_changed_and_still_work(broker, queues):
    arguments = {"max_priority": 4, "single_active_consumer": True, "delivery_limit": 7}
    arguments |= {"expires": LONG_MS, "message_ttl": LONG_MS, "consumer_timeout": LONG_MS}
    arguments |= {"retry_delay": 5, "retry_max_delay": 50, "overflow": "reject-publish-dlx"}
    queue, dead = queues.declare_with_dead_letters(max_length=100, **arguments)
    queues.update(queue, max_length=None, max_bytes=6)
    queues.send(queue, b"four")
    before = broker.show("queue", queue)
    queues.restart(5)
    assert broker.show("queue", queue) == before | {"flow": dict.fromkeys(before["flow"], 0)}
    queues.declare_with_dead_letters(max_length_bytes=6, **arguments)
    with channel_error(406):
        queues.declare(by=queues.connect())
    assert queues.amqp.offer(queue, b"big", b"ok") == [False, True]
    assert payloads(queues.take(dead, 1)) == [b"big"]


def test_delivery_counts_survive_and_lead_to_the_limit(queues):
    queue, dead = queues.declare_with_dead_letters(delivery_limit=3)
    queues.send(queue, b"thrice", b"once", b"never")
    for _ in range(2):
        queues.amqp.requeue(queues.amqp.get(queue, ack=False))
    held = [queues.amqp.get(queue, ack=False) for _ in range(2)]
    assert payloads(held) == [b"thrice", b"once"]
    sync(queues, queue)
    queues.restart(3)
    got = [queues.amqp.get(queue, ack=False) for _ in range(3)]
    assert [(it.payload, it.redelivered, delivery_count(it)) for it in got] == [
        (b"thrice", True, 3),
        (b"once", True, 1),
        (b"never", False, 0),
    ]
    sync(queues, queue)
    queues.restart(1)
    assert payloads(queues.drain(queue)) == [b"once", b"never"]
    assert deaths(queues.take(dead, 1)[0]) == [(queue, "delivery_limit", 1)]


def test_priorities_survive_with_what_was_acked_and_what_was_held(queues):
    queue = queues.declare(max_priority=9)
    for number, priority in enumerate([1, 9, 5, 9, 1, 5, 9]):
        queues.send(queue, b"%d" % number, priority=priority)
    _, acked = (queues.amqp.get(queue, ack=False) for _ in range(2))
    queues.amqp.ack(acked)
    sync(queues, queue)
    queues.restart(8)
    queues.send(queue, b"7", priority=5)
    got = queues.drain(queue)
    assert b"".join(payloads(got)) == b"1625704"
    assert [it.redelivered for it in got] == [True] + [False] * 6


def test_delays_survive_and_keep_their_time(queues):
    queue = queues.declare()
    queues.send(queue, b"distant", headers={"x-delay": LONG_MS})
    (distant,) = queues.api("POST", queue, "peek")["items"]
    with not_before(1000):
        queues.send(queue, b"soon", headers={"x-delay": 1000})
        queues.restart(3)
        assert payloads(queues.consume(queue).take(1)) == [b"soon"]
    assert queues.api("POST", queue, "peek")["items"] == [distant]


def test_a_retry_survives_with_its_time_and_its_count(queues):
    queue = queues.declare(retry_delay=LONG_MS)
    queues.send(queue, b"failed")
    queues.amqp.requeue(queues.amqp.get(queue, ack=False))
    queues.send(queue, b"fresh")
    before = queues.api("POST", queue, "peek", count=2)["items"]
    assert [(it["payload"], it["delivery_count"]) for it in before] == [("fresh", 0), ("failed", 1)]
    queues.restart(3)
    assert queues.api("POST", queue, "peek", count=2)["items"] == before
    assert payloads(queues.drain(queue)) == [b"fresh"]


def test_a_ttl_runs_on_across_a_restart_with_nobody_connected(queues):
    queue, dead = queues.declare_with_dead_letters(message_ttl=1000)
    queues.send(queue, b"own", expiration=str(2 * BRIEF_MS))
    queues.send(queue, b"queue's")
    queues.restart(3)
    got = queues.take(dead, 2)
    assert payloads(got) == [b"own", b"queue's"]
    assert deaths(got[1]) == [(queue, "expired", 1)]


def test_what_was_purged_dropped_or_emptied_out_stays_gone(queues):
    purged, short = queues.declare("-purged"), queues.declare("-short", max_length=2)
    endpoint = queues.declare("-endpoint", topic_endpoint=True)
    queues.consume(endpoint, topic_filter=dotted(f"{endpoint}/old")).close()
    for topic in [purged, short, f"{endpoint}/old"]:
        queues.send(topic, *numbered(0, 5))
    queues.send(purged, b"delayed", headers={"x-delay": LONG_MS})
    queues.update(short, max_length=None)
    queues.api("POST", purged, "purge")
    queues.consume(endpoint, topic_filter=dotted(f"{endpoint}/new")).close()
    queues.restart(3)
    queues.wait(purged, ready=0, delayed=0)
    assert payloads(queues.drain(short)) == numbered(3, 5)
    queues.wait(endpoint, ready=0, filters=[f"{endpoint}/new"])


def test_temporary_queues_are_gone_and_durable_ones_still_go_by_their_rules(queues):
    exclusive = queues.declare("-exclusive", exclusive=True, grace_period=LONG_MS)
    unused = queues.declare("-unused", auto_delete=True)
    expiring = queues.declare("-expiring", expires=1000)
    queues.send(unused, b"kept")
    queues.restart(3)
    assert not queues.exists(exclusive)
    wait_for(lambda: not queues.exists(expiring), "the queue to expire")
    consumer = queues.consume(unused)
    assert payloads(consumer.take(1)) == [b"kept"]
    consumer.close()
    wait_for(lambda: not queues.exists(unused), "the queue to go with its consumer")


def test_durable_exchanges_and_their_bindings_survive(queues):
    channel = queues.amqp.channel
    channel.exchange_declare("rest", "fanout", durable=True)
    channel.exchange_declare("inner", "headers", durable=True, internal=True)
    channel.exchange_declare(
        "front", "topic", durable=True, arguments={"alternate-exchange": "rest"}
    )
    channel.exchange_declare("fleeting", "direct")
    channel.exchange_declare("deleted", "direct", durable=True)
    channel.exchange_bind("inner", "front", "eu.#")
    red, rest = queues.declare("-red"), queues.declare("-rest")
    channel.queue_bind(red, "inner", "", {"x-match": "any", "colour": "red", "size": 3})
    channel.queue_bind(rest, "rest")
    for exchange in ["front", "fleeting", "deleted", "amq.direct"]:
        channel.queue_bind(red, exchange, "key")
    channel.queue_unbind(red, "front", "key")
    channel.exchange_delete("deleted")

    queues.restart(5)
    channel = queues.amqp.channel
    for exchange in ["fleeting", "deleted"]:
        with channel_error(404):
            queues.connect().channel.exchange_declare(exchange, passive=True)
        channel.exchange_declare(exchange, "direct")
    for exchange in ["front", "fleeting", "deleted", "amq.direct"]:
        channel.basic_publish(exchange, "key", exchange.encode())
    mqtt = queues.connect(Mqtt)
    for colour in ["red", "blue"]:
        mqtt.publish("$exchange/front/eu/new", colour.encode(), headers={"colour": colour})
    assert payloads(queues.drain(red)) == [b"amq.direct", b"red"]
    assert payloads(queues.drain(rest)) == [b"front"]


def test_waiting_messages_keep_their_state_when_the_journal_is_compacted(broker, queues):
    queue = queues.declare(max_priority=3)
    queues.send(queue, b"distant", headers={"x-delay": LONG_MS})
    queues.send(queue, b"twice", b"never")
    for _ in range(2):
        queues.amqp.requeue(queues.amqp.get(queue, ack=False))
    before = queues.api("POST", queue, "peek")["items"]
    assert [it["delivery_count"] for it in before] == [2, 0, 0]
    (first_segment,) = [
        it for it in broker.data_dir.glob("lanes/*/*") if b"twice" in it.read_bytes()
    ]
    for _ in range(64):
        queues.send(queue, bytes(1 << 20), priority=3)
        queues.amqp.get(queue)
    wait_for(lambda: not first_segment.exists(), "the oldest segment to go")
    sync(queues, queue)
    queues.restart(3)
    assert queues.api("POST", queue, "peek")["items"][:-1] == before


def test_a_long_queue_is_purged_exactly_and_for_good(queues):
    queue, kafka = queues.declare(), queues.connect(KafkaProducer)
    for _ in range(2):
        kafka.publish(queue, *numbered(0, 50_001))
    assert queues.amqp.channel.queue_purge(queue).method.message_count == 100_002
    assert queues.state(queue, "ready", "ready_bytes") == {"ready": 0, "ready_bytes": 0}
    queues.send(queue, b"later")
    queues.restart(3)
    assert payloads(queues.take(queue, 1)) == [b"later"]
