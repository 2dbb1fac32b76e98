"""Topics, filters, bindings and exchanges."""

from devices import wire as mqtt
from streaming.amqp import Channel

from growth import amqp_wire as amqp
from growth.trial import Case, Trial

TOPICS = 200
"""Each is new, so that no route is cached."""
ROUNDS = 20


def _feed(worker: Channel, exchange: str, headers: bytes = b"") -> None:
    for _ in range(ROUNDS):
        worker.send(amqp.publish(exchange, "", headers))
        amqp.await_methods(worker, amqp.BASIC_DELIVER)


def levels(trial: Trial, count: int) -> None:
    """Publishes to deep topics, which twenty filters follow down to their last level."""
    device = trial.mqtt()
    filters = (["a" if at == it else "+" for at in range(count - 1)] for it in range(20))
    device.send(mqtt.subscribe(["/".join([*it, "other"]) for it in filters]))
    device.await_grant()
    messages = b"".join(mqtt.publish("a/" * (count - 1) + str(it), b"") for it in range(TOPICS))
    with trial.timing("Levels of a topic, among wildcards", TOPICS * count):
        device.send(messages)
        device.ping()


def hashes(trial: Trial, count: int) -> None:
    """Publishes past binding keys that have many `#`: in a row, and between other wildcards."""
    worker = trial.amqp()
    amqp.perform(worker, [amqp.declare_queue("q")])
    for first, title, pattern in [("a", "in a row", "#.#."), ("b", "between `*`", "#.*.")]:
        amqp.perform(worker, [amqp.bind("q", "amq.topic", f"{first}.{pattern * (count // 2)}z")])
        messages = [amqp.publish("amq.topic", f"{first}.{'a.' * 100}{it}") for it in range(TOPICS)]
        with trial.timing(f"Wildcards of a binding key, `#` {title}", TOPICS * count):
            amqp.perform(worker, messages)


def subscriptions(trial: Trial, count: int) -> None:
    """Gives one session many filters, half of them with a wildcard, and ends it."""
    device = trial.mqtt()
    message = mqtt.subscribe([f"site/{it}/{'+' if it % 2 else 'state'}" for it in range(count)])
    with trial.timing("Filters in one SUBSCRIBE", count):
        device.send(message)
        device.await_grant()
    with trial.timing("Subscriptions of a session that ends", count):
        device.leave()


def retained(trial: Trial, count: int) -> None:
    """Retains many messages, and subscribes to them all."""
    device = trial.mqtt()
    topics = (mqtt.text(f"site/{it}/state") for it in range(count))
    messages = b"".join(mqtt.packet(mqtt.PUBLISH | 1, topic + b"on") for topic in topics)
    with trial.timing("Retained messages, stored", count):
        device.send(messages + mqtt.publish("end", b"", 1))
        device.expect(mqtt.PUBACK)
    with trial.timing("Retained messages, sent to a subscriber", count):
        device.send(mqtt.subscribe(["site/+/state"]))
        device.await_grant()
        for _ in range(count):
            device.expect(mqtt.PUBLISH | 1)


def bindings(trial: Trial, count: int) -> None:
    """Binds a queue many times, and declares it each time, as libraries do."""
    worker = trial.amqp()
    for name in ("temporary", "durable"):
        declare = amqp.declare_queue(name, durable=name == "durable")
        frames = [declare + amqp.bind(name, "amq.direct", f"key-{it}") for it in range(count)]
        with trial.timing(f"Bindings of a {name} queue, declared before each", count):
            amqp.perform(worker, frames)


def queues(trial: Trial, count: int) -> None:
    """Binds many queues to one exchange, publishes to them all, and ends them."""
    worker, names = trial.amqp(), [f"q{it}" for it in range(count)]
    frames = [amqp.declare_queue(it) + amqp.bind(it, "amq.fanout", "") for it in names]
    with trial.timing("Queues, declared and bound to one exchange", count):
        amqp.perform(worker, frames)
    amqp.perform(worker, [amqp.consume(names[0], "c", acks=False)])
    with trial.timing("Queues that one message reaches", ROUNDS * count):
        _feed(worker, "amq.fanout")
    with trial.timing("Exclusive queues of a connection that ends", count):
        amqp.close(worker)


def exchanges(trial: Trial, count: int) -> None:
    """Binds many exchanges to one, which is declared each time, and publishes through them."""
    worker, names = trial.amqp(), [f"x{it}" for it in range(count)]
    frames = [
        amqp.declare_exchange("top", "fanout")
        + amqp.declare_exchange(it, "fanout")
        + amqp.bind(it, "top", "", ids=amqp.EXCHANGE_BIND)
        for it in names
    ]
    with trial.timing("Bindings from an exchange, declared before each", count):
        amqp.perform(worker, frames)
    setup = [amqp.declare_queue("q"), amqp.bind("q", names[0], "")]
    amqp.perform(worker, [*setup, amqp.consume("q", "c", acks=False)])
    with trial.timing("Exchanges that one message passes", ROUNDS * count):
        _feed(worker, "top")


def headers_exchange(trial: Trial, count: int) -> None:
    """Publishes messages with many headers to a headers exchange with as many bindings."""
    worker = trial.amqp()
    bound = (amqp.bind("q", "amq.headers", "", amqp.number(f"h{it}", it)) for it in range(count))
    amqp.perform(worker, [amqp.declare_queue("q"), *bound, amqp.consume("q", "c", acks=False)])
    headers = b"".join(amqp.number(f"h{it}", 0) for it in range(count))
    with trial.timing("Bindings of a headers exchange, and as many headers", ROUNDS * count):
        _feed(worker, "amq.headers", headers)


CASES = [
    Case(levels, 25),
    Case(hashes, 12),
    Case(subscriptions, 10_000),
    Case(retained, 10_000),
    Case(bindings, 500),
    Case(queues, 5000),
    Case(exchanges, 500),
    Case(headers_exchange, 100),
]
