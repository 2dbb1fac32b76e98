"""Makes `tests/fixtures/format-1.tar.xz`, a data directory that every later release must read.

    TRIFURCA_BINARY=target/debug/trifurca target/venv/bin/python tests/clients/pinned.py

Never run it to make `test_pinned.py` pass: that failure means that users' data has become
unreadable. A new format gets a directory of its own beside this one.

Nothing in it runs out. A group keeps its offsets as it has a member when the broker stops.
"""

import tarfile
from contextlib import ExitStack

import confluent_kafka
import pika
from broker import PATIENCE_S, ROOT, scratch_directory, wait_for
from kafka.protocol.consumer import OffsetDeleteRequest, OffsetDeleteResponse
from kafka_client import batch, produce, take
from mqtt_client import will
from parties import numbered
from replays import keep_log
from secured import ADMIN, EVERYTHING, SecuredBroker, User
from tenants import Clients

ARCHIVE = ROOT / "tests/fixtures/format-1.tar.xz"
FOR_EVER_S = 0xFFFF_FFFF
LASTING = {"clean": False, "SessionExpiryInterval": FOR_EVER_S}

APP = User("acme", "app", "the-password-of-app")
SENSOR = User("acme", "sensor", "the-password-of-sensor")
GONE = User("acme", "gone", "the-password-of-gone")

PRODUCER_ID = 4711
TIMESTAMP_MS = 1_700_000_000_000
HISTORY = [number.ljust(1000, b".") for number in numbered(0, 100)]
CODECS = ["none", "gzip", "snappy", "lz4", "zstd"]
ORDER = {"delivery_mode": 2, "content_type": "text/plain", "headers": {"n": 7, "s": "x"}}


def history_batch(number):
    """Ten records of an idempotent producer."""
    values = HISTORY[10 * number : 10 * number + 10]
    return batch(values, (PRODUCER_ID, 0, 10 * number), [TIMESTAMP_MS + number] * 10)


def unpack(directory):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(directory, filter="data")


def define(broker):
    acme = broker.namespace("acme", "acme.example", connections=500)
    for user, rules in [
        (APP, EVERYTHING),
        (SENSOR, {"publish": ["readings/%u"], "owns_topics": ["valves"]}),
        (GONE, EVERYTHING),
    ]:
        acme.api("POST", "users", {"name": user.name, "password": user.password, "rules": rules})
    acme.api("DELETE", "users/gone")
    acme.create("queue", "failed")
    acme.create("queue", "orders", "orders/#", dead_letter_exchange="", dead_letter_key="failed")
    acme.create("queue", "copies", "history")
    acme.create("queue", "urgent", max_priority=5)
    acme.create("queue", "deleted", "orders/#")
    acme.create("subscription", "ticker", "ticks/#")
    acme.create("stream", "events", "events/#", partitions=2, key_level=2)
    # A bound on its size makes its chunks small.
    acme.create("stream", "history", retention_bytes=256 << 10)
    acme.create("stream", "packed")
    acme.create("stream", "notes", "notes")
    broker.default.create("queue", "replayed", "news")
    keep_log(broker)
    return acme


def fill_queues(acme, clients):
    channel = clients.channel(APP)
    channel.exchange_declare("sorter", "headers", durable=True)
    channel.queue_bind("urgent", "sorter", arguments={"x-match": "all", "kind": "urgent"})
    for priority in [1, 5, 3]:
        terms = pika.BasicProperties(delivery_mode=2, priority=priority, headers={"kind": "urgent"})
        channel.basic_publish("sorter", "", b"priority %d" % priority, terms)
    for payload in [b"acked", b"rejected", b"returned", b"waiting"]:
        channel.basic_publish("amq.topic", "orders.eu", payload, pika.BasicProperties(**ORDER))
    acked, rejected, returned = (channel.basic_get("orders")[0].delivery_tag for _ in range(3))
    channel.basic_ack(acked)
    channel.basic_reject(rejected, requeue=False)
    channel.basic_reject(returned, requeue=True)

    transaction = clients.amqp(APP).channel()
    transaction.tx_select()
    transaction.basic_publish("amq.topic", "orders.us", b"committed", pika.BasicProperties(**ORDER))
    transaction.tx_commit()
    clients.mqtt(APP).publish("orders/mqtt", b"exactly once", qos=2, UserProperty=("a", "b"))
    wait_for(lambda: acme.show("queue", "failed")["ready"], "the dead letter")
    acme.delete("queue", "deleted")


def fill_streams(acme, clients):
    wire = clients.wire(APP)
    for number in range(10):
        assert wire.produce("history", history_batch(number)) == (0, 10 * number)
    acme.api("POST", "queues/copies/redrive", {"to": "failed", "count": 1})
    acme.delete("queue", "copies")
    acme.api("POST", "streams/history/trim", {"before": "25"})
    for codec in CODECS:
        record = {"key": codec, "value": codec * 100, "headers": {"h": "v"}}
        produce(clients.producer(APP, compression_type=codec), "packed", [record])
    publisher = clients.mqtt(APP)
    for key in "abcd":
        publisher.publish(f"events/{key}", b"event " + key.encode())

    for group in ["billing", "forgotten"]:
        options = {"auto_offset_reset": "earliest", "session_timeout_ms": 10_000}
        consumer = clients.consumer(APP, group_id=group, **options)
        consumer.subscribe(["packed"])
        take(consumer, 1)
        places = [("packed", 0, 3, "noted"), ("history", 0, 30)]
        offsets = [confluent_kafka.TopicPartition(*place) for place in places]
        consumer.commit(offsets=offsets, asynchronous=False)
    consumer.close()
    topic = OffsetDeleteRequest.OffsetDeleteRequestTopic
    topics = [topic(name="history", partitions=[topic.OffsetDeleteRequestPartition(0)])]
    request = OffsetDeleteRequest(version=0, group_id="billing", topics=topics)
    assert wire.send(request, OffsetDeleteResponse)().error_code == 0
    clients.admin(APP).delete_consumer_groups(["forgotten"])["forgotten"].result(PATIENCE_S)


def fill_sessions(clients):
    last_words = will("wills/tablet", b"gone", WillDelayInterval=FOR_EVER_S - 1)
    clients.mqtt(APP, "tablet", will=last_words, **LASTING).drop()
    phone = clients.mqtt(APP, "phone", **LASTING)
    phone.subscribe("chat/#", "dropped/#", qos=2, identifier=9)
    phone.unsubscribe("dropped/#")
    phone.disconnect()
    reader = clients.mqtt(APP, "reader", **LASTING)
    reader.subscribe("$stream/notes", user={"stream-offset": "first"})
    reader.publish("notes", b"read")
    reader.take(1)
    reader.disconnect()
    worker = clients.mqtt(APP, "worker", **LASTING)
    worker.subscribe("$share/team/jobs/#")
    worker.publish("chat/1", b"hello", qos=2)
    worker.disconnect()
    clients.mqtt(APP, "ended", **LASTING).disconnect()

    publisher = clients.mqtt(APP, "ended")
    publisher.publish("notes", b"unread")
    publisher.publish("jobs/1", b"a job")
    publisher.publish("state/kept", b"on", retain=True, ContentType="text/plain")
    publisher.publish("state/removed", b"on", b"", retain=True)


def main():
    with scratch_directory() as directory, ExitStack() as cleanup:
        broker = SecuredBroker(directory, 2)
        try:
            acme, clients = define(broker), Clients(broker, cleanup)
            fill_queues(acme, clients)
            fill_streams(acme, clients)
            fill_sessions(clients)
            clients.mqtt(ADMIN).publish("news", b"first", b"second")
            broker.default.api("POST", "queues/replayed/purge")
            # The replay waits for disk space, and so is left to whoever opens the directory.
            broker.api("PUT", "disk", {"reserve_bytes": 1 << 60})
            broker.default.api("POST", "queues/replayed/replay", {"from": "beginning"})
        finally:
            broker.stop()
        pack(broker.data_dir)


def pack(data_dir):
    def anonymous(entry):
        return entry.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)

    with tarfile.open(ARCHIVE, "w:xz") as archive:
        archive.add(data_dir, "data", filter=anonymous)


if __name__ == "__main__":
    main()
