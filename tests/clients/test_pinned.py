"""The stored data directory that `pinned.py` has made: all of it is read, by real clients."""

import json
from contextlib import ExitStack

import confluent_kafka
import pika
import pinned
import pytest
import stored
from broker import PATIENCE_S, scratch_directory
from kafka_client import take
from pinned import APP, CODECS, GONE, HISTORY, LASTING, ORDER, SENSOR
from secured import ADMIN, Namespace, SecuredBroker
from tenants import Clients

NOT_AUTHORIZED, BAD_LOGIN = 0x87, 0x86


@pytest.fixture(scope="module", params=[1, 3], ids="{}-shards".format)
def broker(request):
    with scratch_directory() as directory:
        pinned.unpack(directory)
        broker = SecuredBroker(directory, request.param)
        try:
            yield broker
        finally:
            broker.stop()
        assert stored.report("check", broker.data_dir)["intact"]


@pytest.fixture
def clients(broker):
    with ExitStack() as cleanup:
        yield Clients(broker, cleanup)


def drain(channel, queue):
    return list(iter(lambda: channel.basic_get(queue, auto_ack=True), (None, None, None)))


def test_it_is_small_and_intact_and_has_every_kind_of_record(scratch):
    pinned.unpack(scratch)
    assert pinned.ARCHIVE.stat().st_size < 100 << 10
    found = stored.report("check", scratch / "data")
    assert found["intact"] and found["totals"]["chunks"] > 1 and found["torn"] == []

    bodies = [it.body for it in stored.records(scratch / "data/lanes")]
    assert {body[0] for body in bodies} == set(range(1, 16))
    assert {body[5] for body in bodies if body[0] == stored.GROUP} == {1, 2, 3, 4}
    assert {body[21] for body in bodies if body[0] == stored.FORWARD} == {0, 1, 2, 3, 4}
    changes = {key for body in bodies if body[0] == stored.CLIENT for key in json.loads(body[5:])}
    of_sessions = {"terms", "subscribed", "reached", "unsubscribed", "unreleased", "ended"}
    assert changes == of_sessions | {"shared"}


def test_it_opens_without_the_files_that_only_guard_it(scratch):
    pinned.unpack(scratch)
    for guard in [scratch / "data/format", *scratch.rglob("*.end")]:
        guard.unlink()
    assert stored.report("check", scratch / "data")["intact"]
    broker = SecuredBroker(scratch, 2)
    try:
        assert Namespace(broker, "acme").show("queue", "orders")["ready"] == 4
    finally:
        broker.stop()
    assert (broker.data_dir / "format").read_text() == "trifurca data format 1\n"


def test_namespaces_users_and_rules(broker, clients):
    acme = broker.api("GET", "namespaces/acme")
    assert (acme["server_names"], acme["quotas"]["connections"]) == (["acme.example"], 500)
    assert clients.mqtt(GONE).reason.value == BAD_LOGIN
    assert clients.mqtt(SENSOR._replace(password="wrong")).reason.value == BAD_LOGIN
    sensor, app = clients.mqtt(SENSOR), clients.mqtt(APP)
    assert sensor.publish("readings/sensor", b"") < 0x80 and sensor.publish("valves/1", b"") < 0x80
    assert sensor.publish("readings/app", b"") == app.publish("valves/1", b"") == NOT_AUTHORIZED
    app.subscribe("$subscription/ticker")
    app.publish("ticks/1", b"tick")
    assert app.payloads(1) == [b"tick"]


def test_queues(broker, clients):
    names = [it["name"] for it in Namespace(broker, "acme").api("GET", "queues")["items"]]
    assert names == ["failed", "orders", "urgent"]
    channel = clients.channel(APP)
    orders = drain(channel, "orders")
    assert [(body, it.routing_key, it.redelivered) for it, _, body in orders] == [
        (b"returned", "orders.eu", True),
        (b"waiting", "orders.eu", False),
        (b"committed", "orders.us", False),
        (b"exactly once", "orders.mqtt", False),
    ]
    assert {name: getattr(orders[1][1], name) for name in ORDER} == ORDER
    assert orders[3][1].headers["a"] == "b"
    (_, terms, body), (_, _, redriven) = drain(channel, "failed")
    assert redriven == HISTORY[0]
    assert (body, terms.headers["x-death"][0]["reason"]) == (b"rejected", "rejected")

    channel.basic_publish("sorter", "", b"new", pika.BasicProperties(headers={"kind": "urgent"}))
    urgent = [body for _, _, body in drain(channel, "urgent")]
    assert urgent == [b"priority 5", b"priority 3", b"priority 1", b"new"]


def test_a_trimmed_stream_in_chunks_and_its_producer(broker, clients):
    beginning = confluent_kafka.OFFSET_BEGINNING
    records = take(clients.consumer(APP, "history", offset=beginning, check_crcs=True), 75)
    expected = [(at, HISTORY[at], pinned.TIMESTAMP_MS + at // 10) for at in range(25, 100)]
    assert [(it.offset(), it.value(), it.timestamp()[1]) for it in records] == expected
    assert clients.wire(APP).produce("history", pinned.history_batch(6)) == (0, 60)
    (partition,) = Namespace(broker, "acme").show("stream", "history")["partition_stats"]
    assert (partition["start_offset"], partition["end_offset"]) == (25, 100)


def test_compressed_and_routed_records(clients):
    packed = take(clients.consumer(APP, "packed"), len(CODECS))
    expected = [(it.encode(), it.encode() * 100, [("h", b"v")]) for it in CODECS]
    assert [(it.key(), it.value(), it.headers()) for it in packed] == expected
    events = take(clients.consumer(APP, "events", partitions=(0, 1)), 4)
    found = sorted((it.key(), it.value(), dict(it.headers())["x-topic"]) for it in events)
    assert found == [(it, b"event " + it, b"events/" + it) for it in [b"a", b"b", b"c", b"d"]]
    assert {it.partition() for it in events} == {0, 1}


def test_groups(clients):
    groups = clients.admin(APP).list_consumer_groups().result(PATIENCE_S).valid
    assert [it.group_id for it in groups] == ["billing"]
    places = [confluent_kafka.TopicPartition(stream, 0) for stream in ["packed", "history"]]
    packed, history = clients.consumer(APP, group_id="billing").committed(places, PATIENCE_S)
    assert (packed.offset, packed.metadata) == (3, "noted")
    assert history.offset == confluent_kafka.OFFSET_INVALID


def test_sessions_wills_and_retained_messages(broker, clients):
    watcher = clients.mqtt(APP)
    (kept,) = watcher.retained("state/#")
    assert (kept.topic, kept.payload) == ("state/kept", b"on")
    assert kept.properties.ContentType == "text/plain"
    worker = clients.mqtt(APP, "worker", **LASTING)
    assert worker.resumed and worker.payloads(1) == [b"a job"]
    assert not clients.mqtt(APP, "ended", clean=False).resumed

    phone = clients.mqtt(APP, "phone", **LASTING)
    watcher.publish("dropped/1", b"unwanted")
    watcher.publish("chat/2", b"again", qos=2)
    got = [(it.payload, it.qos, it.properties.SubscriptionIdentifier) for it in phone.take(2)]
    assert got == [(b"hello", 2, [9]), (b"again", 2, [9])]

    # A session's end sends the will that has been waiting.
    watcher.subscribe("wills/#")
    clients.mqtt(APP, "tablet")
    assert watcher.payloads(1) == [b"gone"]

    reader = clients.mqtt(APP, "reader", **LASTING)
    assert reader.payloads(1) == [b"unread"]


def test_a_replay_goes_on(clients):
    consumer = clients.mqtt(ADMIN)
    consumer.subscribe("$queue/replayed")
    assert consumer.payloads(2) == [b"first", b"second"]
