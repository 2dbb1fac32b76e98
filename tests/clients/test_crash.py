"""What was acknowledged survives a kill, a stop and a change in the number of shards."""

import random
import re
import subprocess

import pika
import pytest
from broker import BINARY, PATIENCE_S, wait_for
from parties import Amqp, Mqtt, drain_queue, payloads, read_stream

END = b"end"
MIB = 1 << 20


def names(broker, kind):
    return [it["name"] for it in broker.api("GET", f"namespaces/default/{kind}s")["items"]]


def test_sigterm_tells_clients_why(own_broker):
    with Mqtt(own_broker) as mqtt, Amqp(own_broker) as amqp:
        own_broker.stop()
        mqtt.poll_until(lambda: "end" in mqtt.answers, "a DISCONNECT")
        assert mqtt.answers["end"] == "Server shutting down"
        with pytest.raises(pika.exceptions.ConnectionClosedByBroker) as closed:
            amqp.take(1)
        assert closed.value.reply_code == 320
    own_broker.start(1)


def test_acked_messages_stay_gone_and_unacked_ones_come_back_redelivered(own_broker):
    own_broker.create("queue", "work", "jobs")
    sent = [b"%d" % number for number in range(10)]
    consumer = Amqp(own_broker)
    consumer.publish("jobs", *sent)
    for message in consumer.consume("work", ack=False).take(10)[::2]:
        consumer.channel.basic_ack(message.native[0].delivery_tag)
    wait_for(lambda: own_broker.show("queue", "work")["unacked"] == 5, "the acks")
    # An ack has no answer, but is on disk once a later message of its queue is.
    consumer.publish("jobs", END)
    own_broker.restart(3)
    got = drain_queue(own_broker, "work")
    assert payloads(got) == [*sent[1::2], END]
    assert all(it.native[0].redelivered for it in got[:-1])


def test_the_catalog_survives_with_its_bindings_and_deletions(own_broker):
    for kind in ["queue", "stream", "subscription"]:
        own_broker.create(kind, "kept", "old/#")
        own_broker.create(kind, "deleted", "old/#")
    own_broker.create("queue", "reborn", "old/#")
    own_broker.create("queue", "temporary", "old/#", durable=False)
    with Mqtt(own_broker) as mqtt:
        mqtt.publish("old/1", b"before")
    for kind in ["queue", "stream", "subscription"]:
        change = {"bind": ["new/#"], "unbind": ["old/#"]}
        own_broker.api("PATCH", f"namespaces/default/{kind}s/kept", change)
        own_broker.delete(kind, "deleted")
    own_broker.delete("queue", "reborn")
    own_broker.create("queue", "reborn")

    own_broker.restart(5)
    assert names(own_broker, "queue") == ["kept", "reborn"]
    assert names(own_broker, "stream") == names(own_broker, "subscription") == ["kept"]
    assert own_broker.show("queue", "reborn")["ready"] == 0
    with Mqtt(own_broker) as mqtt:
        mqtt.subscribe("$subscription/kept")
        mqtt.publish("old/2", b"unbound")
        mqtt.publish("new/1", b"after")
        assert payloads(mqtt.take(1)) == [b"after"]
    assert payloads(drain_queue(own_broker, "kept")) == [b"before", b"after"]
    assert payloads(read_stream(own_broker, "kept")) == [b"before", b"after"]


@pytest.mark.parametrize("straggler", [False, True], ids=["all-acked", "one-unacked"])
def test_a_long_backlog_is_read_from_disk_and_its_space_comes_back(own_broker, straggler):
    def payload(number):
        return random.Random(number).randbytes(MIB // 4)

    count = 320
    own_broker.create("queue", "deep", "deep")
    with Amqp(own_broker) as holder:
        holder.publish("deep", b"old")
        holder.consume("deep", prefetch=1, ack=False).take(1)
        with Mqtt(own_broker) as publisher:
            for number in range(count):
                publisher.publish("deep", payload(number))
        assert own_broker.disk_bytes() > 80 * MIB
        with Amqp(own_broker) as consumer:
            consumer.consume("deep", prefetch=20)
            for number in range(count):
                assert consumer.take(1)[0].payload == payload(number), number
        if not straggler:
            holder.channel.basic_ack(1)
        # The segment in use stays, and so may one that is ready to follow it.
        wait_for(lambda: own_broker.disk_bytes() < 36 * MIB, "the space to come back")
        holder.publish("deep", END)
        own_broker.kill()
        with pytest.raises(pika.exceptions.AMQPConnectionError):
            holder.take(2)
    own_broker.start(1)
    assert payloads(drain_queue(own_broker, "deep")) == [b"old"] * straggler + [END]


@pytest.mark.parametrize("ending", ["kill", "stop"])
def test_a_flipped_byte_in_acknowledged_data_is_reported_with_its_place(own_broker, ending):
    own_broker.create("queue", "work", "jobs")
    with Amqp(own_broker) as publisher:
        publisher.publish("jobs", b"first", b"precious", b"last")
    getattr(own_broker, ending)()
    segments = own_broker.data_dir.glob("lanes/*/*.seg")
    (file,) = [it for it in segments if b"precious" in it.read_bytes()]
    intact = file.read_bytes()
    file.write_bytes(intact.replace(b"precious", b"Precious"))

    serve = [BINARY, "serve", "--listen", own_broker.address, "--data-dir", own_broker.data_dir]
    refused = subprocess.run(serve, capture_output=True, text=True, timeout=PATIENCE_S)
    assert (refused.returncode, refused.stdout) == (1, "")
    place = re.search(r"(\S+) is damaged at byte (\d+)", refused.stderr)
    assert own_broker.data_dir / place[1] == file
    assert 0 <= intact.index(b"precious") - int(place[2]) < 4096

    file.write_bytes(intact)
    own_broker.start(2)
    assert payloads(drain_queue(own_broker, "work")) == [b"first", b"precious", b"last"]
