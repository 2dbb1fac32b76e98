"""The disk reserve: below it publishers of every protocol wait, and consumers go on."""

import os
import tempfile

import pytest
from broker import wait_for
from cli_client import fields, run, run_json
from parties import Amqp, KafkaProducer, Mqtt, drain_queue, payloads
from replays import paused

MORE_THAN_ANY_DISK = "--reserve=1000PiB"
MIB = 1 << 20


@pytest.fixture
def broker(own_broker):
    own_broker.create("queue", "q", "a")
    return own_broker


def test_the_default_reserve_suits_the_file_system(broker):
    size = os.statvfs(broker.data_dir)
    expected = min(1024 * MIB, size.f_blocks * size.f_frsize // 10)
    assert run_json(broker, "status")[0]["disk"]["reserve_bytes"] == expected


def test_an_amqp_publisher_is_blocked_and_unblocked_while_a_consumer_goes_on(broker):
    run(broker, "publish", "a", "before")
    with Amqp(broker) as publisher:
        events = []
        publisher.connection.add_on_connection_blocked_callback(lambda _, it: events.append(it))
        publisher.connection.add_on_connection_unblocked_callback(lambda _, it: events.append(it))
        unconfirmed = publisher.connection.channel()
        assert fields(run(broker, "disk", MORE_THAN_ANY_DISK))["publishers"].startswith("paused")
        try:
            unconfirmed.basic_publish("amq.topic", "a", b"first")
            publisher.poll_until(lambda: events, "connection.blocked")
            unconfirmed.basic_publish("amq.topic", "a", b"second")
            with Amqp(broker) as consumer:
                assert payloads(consumer.consume("q").take(1)) == [b"before"]
            assert broker.show("queue", "q")["ready"] == 0
        finally:
            assert fields(run(broker, "disk", "--reserve=0"))["publishers"] == "running"
        publisher.publish("a", b"after")
        publisher.poll_until(lambda: len(events) == 2, "connection.unblocked")

    blocked, unblocked = (it.method for it in events)
    assert "disk" in blocked.reason and unblocked.NAME == "Connection.Unblocked"
    assert payloads(drain_queue(broker, "q")) == [b"first", b"second", b"after"]
    wait_for(lambda: "publishers go on" in broker.log, "the line in the log")
    assert broker.log.count("disk space is low") == broker.log.count("publishers go on") == 1


def test_mqtt_and_kafka_publishers_wait_and_lose_nothing(broker):
    with Mqtt(broker) as mqtt, KafkaProducer(broker) as kafka:
        kafka.publish("a", b"last")
        run(broker, "disk", MORE_THAN_ANY_DISK)
        sent = mqtt.client.publish("a", b"mqtt", 1)
        kafka.producer.produce("a", b"kafka")
        assert kafka.producer.flush(0.3) == 1
        assert run(broker, "consume", "--queue=q", "--count=1") == b"last\n"
        mqtt.poll()
        assert not sent.is_published() and broker.show("queue", "q")["ready"] == 0

        run(broker, "disk", "--reserve=0")
        mqtt.poll_until(sent.is_published, "the PUBACK")
        kafka.publish("a", b"after")
    assert sorted(payloads(drain_queue(broker, "q"))) == [b"after", b"kafka", b"mqtt"]


def test_the_broker_notices_that_the_disk_fills(broker):
    def turns_low():
        """One attempt, which misses if another program frees space meanwhile."""
        free_bytes = broker.api("GET", "disk")["free_bytes"]
        if broker.api("PUT", "disk", {"reserve_bytes": free_bytes - 4 * MIB})["low"]:
            return False
        with tempfile.TemporaryFile(dir=broker.data_dir.parent) as ballast:
            os.posix_fallocate(ballast.fileno(), 0, 24 * MIB)
            wait_for(lambda: broker.api("GET", "disk")["free_bytes"] != free_bytes, "a measurement")
            return broker.api("GET", "disk")["low"]

    wait_for(turns_low, "the disk to count as low")
    wait_for(lambda: "disk space is low" in broker.log, "the line in the log")


def test_an_ack_that_waits_behind_a_paused_publish_is_in_time(broker, queues):
    timeout_ms = 1000
    queues.send("a", b"held")
    worker = queues.connect()
    unconfirmed = worker.connection.channel()
    with paused(broker):
        worker.consume("q", ack=False, consumer_timeout=timeout_ms)
        unconfirmed.basic_publish("", "q", b"result")
        worker.ack(*worker.take(1))
        queues.outlast(timeout_ms + 100)
        assert queues.state("q", "unacked") == {"unacked": 1}
    (result,) = worker.take(1)
    worker.ack(result)
    assert (result.payload, worker.get("q")) == (b"result", None)
    queues.wait("q", ready=0, unacked=0, consumers=1)
