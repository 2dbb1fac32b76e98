"""On a disk that really fills, publishers wait, consumers drain, and the broker recovers alone."""

import random
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from threading import Event

import pytest
from broker import PATIENCE_S, wait_for
from confluent_kafka import KafkaError
from kafka_client import Wire, batch
from load import Ledger, check
from parties import Amqp, KafkaProducer, Mqtt, drain_queue, numbered, payloads, read_stream
from publishers import KAFKA_TOPIC, AmqpPublisher, KafkaPublisher, MqttPublisher
from replays import paused
from small_disk import MIB, running_on_small_disk

STORAGE_ERROR = KafkaError.KAFKA_STORAGE_ERROR


class BulkyLedger(Ledger):
    def payload(self, number):
        return f"{self.name} {number} ".encode().ljust(64 * 1024, b".")


def disk(broker):
    return broker.api("GET", "disk")


def bulk(number):
    return random.Random(number).randbytes(MIB // 4)


@contextmanager
def flood(broker):
    """Publishers on all three protocols, who never give up. All is acknowledged in the end."""
    ledgers = [BulkyLedger(protocol, window=16) for protocol in ("mqtt", "amqp", "kafka")]
    kafka = KafkaPublisher(broker, ledgers[2:], **{"enable.idempotence": True})
    publishers = [MqttPublisher(broker, ledgers[0]), AmqpPublisher(broker, ledgers[1]), kafka]
    is_over = Event()
    with closing(kafka), ThreadPoolExecutor(len(ledgers)) as pool:
        runs = [pool.submit(it.converse, lambda: not is_over.is_set()) for it in publishers]
        try:
            yield ledgers
            for ledger in ledgers:
                ledger.is_stopping = True
            wait_for(lambda: all(it.is_finished for it in ledgers), "the last acknowledgements")
        finally:
            is_over.set()
            for run in runs:
                run.result(PATIENCE_S)
    assert all(it.sent == len(it.acknowledged) for it in ledgers)


@pytest.mark.parametrize("cause", ["the reserve", "no reserve", "another program"])
def test_draining_a_queue_lets_the_publishers_of_all_protocols_go_on(cause):
    reserve = {"the reserve": "32MiB", "no reserve": "0", "another program": "4MiB"}[cause]
    with running_on_small_disk(160 * MIB, 2, f"--disk-reserve={reserve}") as broker:
        broker.create("queue", "work", "load/#")
        broker.create("stream", KAFKA_TOPIC, retention_bytes=MIB)
        with Amqp(broker) as consumer, flood(broker) as ledgers:
            if cause == "another program":
                wait_for(lambda: disk(broker)["ballast_bytes"] > 32 * MIB, "the ballast to grow")
                broker.disk.fill()
            wait_for(lambda: disk(broker)["low"], "the disk to fill")
            # With a reserve, a measurement may pause the publishers before any write fails.
            assert cause != "no reserve" or "the disk is full" in broker.log
            assert broker.cli("health").returncode == 0

            goals = [(it, it.sent + 50) for it in ledgers]
            consumer.consume("work", prefetch=50)
            consumer.poll_until(
                lambda: all(len(it.acknowledged) > goal for it, goal in goals), "more to be taken"
            )
            for ledger in ledgers:
                ledger.is_stopping = True
            consumer.poll_until(
                lambda: len(consumer.inbox) == sum(it.sent for it in ledgers), "the rest"
            )
        check(ledgers, payloads(consumer.inbox))
        wait_for(lambda: "publishers go on" in broker.log, "the line in the log")


@pytest.mark.parametrize("ending", ["kill", "stop"])
def test_a_broker_starts_on_a_full_disk_and_a_purge_gets_it_out(ending):
    with running_on_small_disk(128 * MIB, 2, "--disk-reserve=8MiB") as broker:
        broker.create("queue", "kept", "kept")
        broker.create("queue", "large", "large")
        with Mqtt(broker) as publisher:
            publisher.publish("kept", b"before")
            publisher.publish("large", *map(bulk, range(200)))
        wait_for(lambda: disk(broker)["ballast_bytes"] > 16 * MIB, "the ballast to grow")
        broker.disk.fill()
        getattr(broker, ending)()
        broker.disk.fill()
        broker.start(3)

        with Amqp(broker) as publisher:
            events = []
            publisher.connection.add_on_connection_blocked_callback(lambda *_: events.append(1))
            publisher.connection.channel().basic_publish("", "kept", b"waited")
            publisher.poll_until(lambda: events, "connection.blocked")
            assert broker.api("POST", "namespaces/default/queues/large/purge")["discarded"] == 200
            publisher.publish("kept", b"after")
        assert payloads(drain_queue(broker, "kept")) == [b"before", b"waited", b"after"]


def test_deleting_a_queue_frees_its_space_among_a_larger_ones_messages():
    with running_on_small_disk(192 * MIB, 1, "--disk-reserve=0") as broker:
        broker.create("queue", "larger", "0", "1")
        broker.create("queue", "smaller", "2")
        with Mqtt(broker) as publisher:
            for number in range(360):
                publisher.publish(str(number % 3), bulk(number))
            wait_for(lambda: disk(broker)["ballast_bytes"] > 48 * MIB, "the ballast to grow")
            wait_for(
                lambda: disk(broker)["free_bytes"] == broker.disk.free_bytes, "a fresh measurement"
            )
            reserve_bytes = broker.disk.free_bytes + 4 * MIB
            assert broker.api("PUT", "disk", {"reserve_bytes": reserve_bytes})["low"]
            broker.delete("queue", "smaller")
            wait_for(lambda: not disk(broker)["low"], "the space to come back")
        kept = [bulk(number) for number in range(360) if number % 3 < 2]
        assert payloads(drain_queue(broker, "larger")) == kept


def test_single_acks_do_not_use_up_the_reserve(own_broker):
    count = 1000
    own_broker.create("queue", "work", "a")
    with Mqtt(own_broker) as publisher:
        publisher.publish("a", *numbered(0, count))
    before = own_broker.disk_bytes()
    with paused(own_broker), Amqp(own_broker) as consumer:
        assert payloads(consumer.consume("work", prefetch=1).take(count)) == numbered(0, count)
        # A block for each would be 4 MiB.
        assert own_broker.disk_bytes() < before + 1.5 * MIB


def test_retention_frees_a_disk_that_a_stream_has_filled():
    with running_on_small_disk(160 * MIB, 2, "--disk-reserve=24MiB") as broker:
        broker.create("stream", "log", retention_bytes=1 << 30)
        with KafkaProducer(broker, retries=0, log_level=0) as kafka:
            stored = 0
            while kafka.offer("log", bulk(stored)) == [True]:
                stored += 1
            assert disk(broker)["low"]
            assert payloads(read_stream(broker, "log")) == list(map(bulk, range(stored)))
            broker.api("PATCH", "namespaces/default/streams/log", {"retention_bytes": 4 * MIB})
            wait_for(lambda: kafka.offer("log", b"after") == [True], "the stream to take more")


def test_kafka_batches_are_refused_for_a_retry_which_none_may_overtake(own_broker):
    own_broker.create("stream", "log")
    with closing(Wire(own_broker)) as wire:
        known, new = wire.producer_id(), wire.producer_id()
        stored = batch([b"known 0"], (known, 0, 0))
        assert wire.produce("log", stored) == (0, 0)
        with paused(own_broker):
            for _ in range(3):
                with closing(Wire(own_broker)) as other:
                    assert other.produce("log", batch([b"refused"])) == (STORAGE_ERROR, -1)
                    assert "low on disk space" in other.produced.error_message
            assert wire.produce("log", stored) == (0, 0)
            assert wire.produce("log", batch([b"new 0"], (new, 0, 0)))[0] == STORAGE_ERROR
        second = batch([b"new 1"], (new, 0, 1))
        assert wire.produce("log", second)[0] == KafkaError.OUT_OF_ORDER_SEQUENCE_NUMBER
        assert wire.produce("log", batch([b"new 0"], (new, 0, 0))) == (0, 1)
        assert wire.produce("log", second) == (0, 2)


def test_kafka_producers_without_answers_are_paused_and_store_only_so_much(own_broker):
    own_broker.create("stream", "log")
    with paused(own_broker):
        for number in range(1, 7):
            with closing(Wire(own_broker)) as wire:
                wire.start_produce("log", batch([bytes(MIB - 1024)]), acks=0)
                wait_for(lambda n=number: own_broker.counter("published") == n, "the batch")
    with KafkaProducer(own_broker) as kafka:
        kafka.publish("log", b"end")
    assert len(read_stream(own_broker, "log")) == 4 + 1


def test_the_api_stores_no_message_while_space_is_low(own_broker):
    own_broker.create("queue", "q", "a")
    with paused(own_broker):
        refused = own_broker.cli("api", "publish", '{"topic": "a"}', text=True)
        assert refused.returncode != 0 and "low on disk space" in refused.stderr
        nowhere = own_broker.api("POST", "namespaces/default/publish", {"topic": "b"})
        assert nowhere == {"outcome": "unroutable"}


@pytest.mark.parametrize("ending", ["space returns", "stop"])
def test_a_write_that_is_too_large_for_the_ballast_waits(ending):
    with running_on_small_disk(32 * MIB, 1, "--disk-reserve=0") as broker:
        broker.create("queue", "q", "a")
        broker.create("queue", "spare")
        with Mqtt(broker) as publisher:
            publisher.publish("a", b"before")
            wait_for(lambda: disk(broker)["ballast_bytes"], "the ballast")
            broker.disk.fill()
            sent = publisher.client.publish("a", bytes(2 * MIB), 1)
            publisher.poll_until(lambda: "ballast is used up" in broker.log, "the line in the log")
            broker.delete("queue", "spare")
            assert not sent.is_published()
            if ending == "stop":
                broker.process.send_signal(signal.SIGTERM)
                assert broker.process.wait(PATIENCE_S) == 1 and "too full" in broker.log
                broker.start(1)
                assert payloads(drain_queue(broker, "q")) == [b"before"]
                return
            broker.disk.clear()
            publisher.poll_until(sent.is_published, "the PUBACK")
            publisher.publish("a", b"after")
        broker.restart(2)
        assert payloads(drain_queue(broker, "q")) == [b"before", bytes(2 * MIB), b"after"]
