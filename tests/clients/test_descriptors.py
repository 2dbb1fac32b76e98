"""Clients cannot take the descriptors that the broker needs, and it waits if others have."""

import json
import resource
import socket
import subprocess
from contextlib import ExitStack, contextmanager, suppress

import pika
import pytest
from broker import BINARY, HOST, PATIENCE_S, Broker, wait_for
from http_client import exchange
from mqtt_client import V5, V311, Client
from parties import Amqp, KafkaProducer, Mqtt, drain_queue, payloads, read_stream
from raw import Wire, mqtt_connect

LIMIT = 256
MIB = 1 << 20
SERVER_BUSY = 0x89


def limited(limit):
    return lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))


class Cramped(Broker):
    def launch(self, shards):
        super().launch(shards, preexec_fn=limited(LIMIT))


@pytest.fixture
def broker(scratch):
    broker = Cramped(scratch, 2)
    try:
        yield broker
    finally:
        broker.stop()


@contextmanager
def crowd(broker):
    """Logs clients in until one is refused, and gives their number."""
    with ExitStack() as clients:
        for count in range(LIMIT):
            wire = clients.enter_context(Wire(broker))
            wire.send(mqtt_connect(5))
            if (code := wire.mqtt_packet()[1][1]) != 0:
                assert code == SERVER_BUSY
                yield count
                return
    pytest.fail("nobody was refused")


def run(command, limit, *flags):
    command = [BINARY, command, "--shards=2", *flags]
    options = {"capture_output": True, "text": True, "timeout": PATIENCE_S}
    return subprocess.run(command, preexec_fn=limited(limit), **options)


def large(number):
    return b"%d " % number + bytes(MIB)


def segments(broker):
    return set(broker.data_dir.glob("lanes/*/*.seg"))


def test_surplus_clients_are_refused_in_their_own_terms_and_the_operator_is_served(broker, scratch):
    checks = json.loads(run("doctor", LIMIT, "--json", "--data-dir", scratch).stdout)["checks"]
    (promise,) = [it["found"].split()[-2] for it in checks if it["name"] == "open_files"]
    with crowd(broker) as count:
        assert int(promise) <= count < LIMIT
        refused = Client(broker, V5)
        assert refused.reason == SERVER_BUSY and "open-file limit" in refused.connack.ReasonString
        assert Client(broker, V311).reason == "Server unavailable"
        with pytest.raises(pika.exceptions.AMQPConnectionError, match=r"506.*open-file limit"):
            Amqp(broker)
        with Wire(broker) as kafka:
            kafka.send(b"\0\0\0\x0a\0\x12\0\0\0\0\0\x01\xff\xff")
            assert kafka.read(1) == b""
        assert exchange(broker, "GET", "/healthz").status == 200
        assert "shard_turned_away_connections_total" in exchange(broker, "GET", "/metrics").body
        assert broker.counter("turned_away") == 5
        waiting = KafkaProducer(broker, log_level=0)
        waiting.producer.produce("late", b"at last")
        wait_for(lambda: broker.counter("turned_away") > 6, "the producer to try again")
    with waiting:
        assert waiting.producer.flush(PATIENCE_S) == 0
    assert payloads(read_stream(broker, "late")) == [b"at last"]
    assert f"open-file limit of {LIMIT}" in broker.log and "connection closed" not in broker.log


def test_segments_roll_and_chunks_move_while_a_flood_of_clients_asks_for_every_descriptor(broker):
    broker.create("queue", "work", "load/#")
    # More partitions than a shard may keep files open.
    broker.create("stream", "history", "load/#", partitions=64)
    sent, before = [large(number) for number in range(48)], segments(broker)
    with Mqtt(broker) as publisher, crowd(broker), ExitStack() as flood:
        for number, payload in enumerate(sent):
            for _ in range(LIMIT // 16):
                with suppress(ConnectionError):
                    flood.enter_context(socket.create_connection((HOST, broker.port), PATIENCE_S))
            publisher.publish(f"load/{number}", payload)
    assert len(segments(broker) - before) >= 2

    def is_served():
        with suppress(OSError):
            return Client(broker, V5).reason == 0

    wait_for(is_served, "room for a client")
    assert broker.counter("turned_away") > LIMIT
    assert 0 < broker.log.count("WARN") < 10 and "waiting to open" not in broker.log
    broker.restart(2)
    assert payloads(drain_queue(broker, "work")) == sent
    assert sorted(payloads(read_stream(broker, "history"))) == sorted(sent)


@pytest.mark.parametrize("kind", ["queue", "stream"])
def test_a_broker_with_no_descriptor_left_waits_for_one(broker, kind):
    broker.create(kind, "kept", "a")
    sent = [large(number) for number in range(20)]
    with Mqtt(broker) as publisher:
        resource.prlimit(broker.process.pid, resource.RLIMIT_NOFILE, (8, LIMIT))
        ids = {publisher.client.publish("a", payload, 1).mid for payload in sent}
        publisher.poll_until(lambda: "waiting to open" in broker.log, "the broker to run out")
        resource.prlimit(broker.process.pid, resource.RLIMIT_NOFILE, (LIMIT, LIMIT))
        publisher.poll_until(lambda: ids <= publisher.answers.keys(), "every acknowledgement")
    broker.restart(2)
    assert payloads((drain_queue if kind == "queue" else read_stream)(broker, "kept")) == sent


def test_a_limit_with_no_room_for_clients_is_refused_at_the_start(scratch):
    refused = run("serve", 64, "--listen", f"{HOST}:0", "--data-dir", scratch)
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "limit is 64" in refused.stderr and "ulimit -n" in refused.stderr
    doctor = run("doctor", 64, "--data-dir", scratch)
    assert doctor.returncode == 1 and "FAILURE  open_files" in doctor.stdout
