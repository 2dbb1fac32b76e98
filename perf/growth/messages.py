"""Messages that are large, or have many headers."""

from collections.abc import Callable

from devices import wire as mqtt
from streaming.amqp import long, short
from streaming.common import check

from growth import amqp_wire as amqp
from growth import kafka_wire as kafka
from growth.trial import Case, Trial

PIECE_BYTES = 4096
ROUNDS = 20
STREAMS, QUEUES = (f"/api/v1/namespaces/default/{it}" for it in ("streams", "queues"))


def in_pieces(trial: Trial, pieces: int) -> None:
    """Sends one message in each protocol, so that the broker reads every piece by itself."""
    size = pieces * PIECE_BYTES
    trial.api(STREAMS, {"name": "big"})
    device, worker, producer, other = trial.mqtt(), trial.amqp(), trial.kafka(), trial.mqtt()

    def dribble(title: str, send: Callable[[bytes], None], message: bytes) -> None:
        with trial.timing(f"4 KiB pieces of one {title} message", pieces):
            for at in range(0, len(message), PIECE_BYTES):
                send(message[at : at + PIECE_BYTES])
                other.ping()

    dribble("MQTT", device.send, mqtt.publish("big", bytes(size)))
    device.ping()
    dribble("AMQP", worker.send, amqp.publish("amq.topic", "big", body=bytes(size)))
    amqp.perform(worker, [amqp.declare_queue("q")])
    dribble("Kafka", producer.send, kafka.produce("big", kafka.batch(value_bytes=size)))
    kafka.await_produced(producer, "big")


def headers(trial: Trial, count: int) -> None:
    """Has messages with many headers cross to another protocol."""
    trial.api(STREAMS, {"name": "k"})
    device, worker, producer = trial.mqtt(version=5), trial.amqp(), trial.kafka()
    bindings = (amqp.bind("q", "amq.topic", key) for key in "mk")
    amqp.perform(worker, [amqp.declare_queue("q"), *bindings, amqp.consume("q", "c", acks=False)])
    device.send(mqtt.packet(0x82, mqtt.PACKET_ID + b"\0" + mqtt.text("a") + b"\0"))
    device.expect(mqtt.SUBACK)

    pairs = b"".join(b"\x26" + mqtt.text(f"h{it}") + mqtt.text("value") for it in range(count))
    message = mqtt.packet(mqtt.PUBLISH, mqtt.text("m") + mqtt.varint(len(pairs)) + pairs)
    with trial.timing("User properties of a message for AMQP", ROUNDS * count):
        for _ in range(ROUNDS):
            device.send(message)
            amqp.await_methods(worker, amqp.BASIC_DELIVER)

    message = kafka.produce("k", kafka.batch(headers=count))
    with trial.timing("Kafka headers of a message for AMQP", ROUNDS * count):
        for _ in range(ROUNDS):
            producer.send(message)
            kafka.await_produced(producer, "k")
            amqp.await_methods(worker, amqp.BASIC_DELIVER)

    # Half of them share a reserved name, and the first of those is long.
    table = b"".join(amqp.number(f"h{it}", it) for it in range(count // 2))
    table += amqp.text("x-correlation-id", "x-base64:" + "AAAA" * count)
    table += amqp.text("x-correlation-id", "") * (count // 2)
    message = amqp.publish("amq.topic", "a", table)
    with trial.timing("AMQP headers of a message for MQTT", ROUNDS * count):
        for _ in range(ROUNDS):
            worker.send(message)
            device.expect(mqtt.PUBLISH)


def deaths(trial: Trial, count: int) -> None:
    """Dead-letters messages that have died in many queues, to as many others."""
    worker, names = trial.amqp(), [f"q{it}" for it in range(count)]
    full = amqp.number("x-max-length", 0) + amqp.text("x-dead-letter-exchange", "amq.fanout")
    setup = [amqp.declare_queue("full", full)]
    for name in [*names, "last"]:
        setup += [amqp.declare_queue(name), amqp.bind(name, "amq.fanout", "")]
    amqp.perform(worker, [*setup, amqp.consume("last", "c", acks=False)])
    tables = (amqp.text("queue", name) + amqp.text("reason", "expired") for name in names)
    history = short("x-death") + b"A" + long(b"".join(b"F" + long(it) for it in tables))
    message = amqp.publish("", "full", history)
    with trial.timing("Entries in a dead letter's `x-death`", ROUNDS * count):
        for _ in range(ROUNDS):
            worker.send(message)
            amqp.await_methods(worker, amqp.BASIC_DELIVER)
    check(trial.api(f"{QUEUES}/q0")["ready"] == 0, "a dead letter went round in a cycle")


def records(trial: Trial, count: int) -> None:
    """Produces one compressed batch, whose records a queue wants too."""
    trial.api(STREAMS, {"name": "k"})
    trial.api(QUEUES, {"name": "q", "filters": ["k"]})
    producer, message = trial.kafka(), kafka.produce("k", kafka.batch(count, codec=kafka.GZIP))
    with trial.timing("Records of one batch, copied to a queue", count):
        producer.send(message)
        kafka.await_produced(producer, "k")
    check(trial.api(f"{QUEUES}/q")["ready"] == count, "the queue lacks some records")


CASES = [Case(in_pieces, 256), Case(headers, 500), Case(deaths, 250), Case(records, 100_000)]
