"""Channels, consumers and the deliveries that they hold."""

import random

from streaming.amqp import CHANNEL, CHANNEL_OPEN, method, short

from growth import amqp_wire as amqp
from growth.trial import Case, Trial

DELIVERIES = 2000


def channels(trial: Trial, count: int) -> None:
    """Opens many channels with a consumer each, and has a queue serve them in turn."""
    worker = trial.amqp()
    amqp.perform(worker, [amqp.declare_queue("q")])
    frames = [
        method(CHANNEL_OPEN, short(""), it) + amqp.consume("q", "c", channel=it)
        for it in range(CHANNEL + 1, CHANNEL + 1 + count)
    ]
    with trial.timing("Channels, each opened, consuming and served", count):
        amqp.perform(worker, frames)
        worker.send(amqp.publish("", "q") * count)
        amqp.await_methods(worker, amqp.BASIC_DELIVER, count)
        amqp.close(worker)


def consumers(trial: Trial, count: int) -> None:
    """Attaches many consumers to a queue, then some to a stream, and cancels the first kind."""
    worker, readers = trial.amqp(), count // 50
    single = short("x-single-active-consumer") + b"t\x01"
    stream = amqp.declare_queue("s", amqp.text("x-queue-type", "stream"), durable=True)
    amqp.perform(worker, [amqp.declare_queue("q", single), stream])
    with trial.timing("Consumers of one queue, attached", count):
        amqp.perform(worker, (amqp.consume("q", f"c{it}") for it in range(count)))
    with trial.timing("Consumers, with a stream's reader for every 50", readers):
        amqp.perform(worker, (amqp.consume("s", f"r{it}") for it in range(readers)))
    with trial.timing("Consumers of one queue, cancelled", count):
        amqp.perform(worker, (amqp.cancel(f"c{it}") for it in range(count)))


def shared_prefetch(trial: Trial, count: int) -> None:
    """Acknowledges one message at a time, from many queues that share a prefetch of one."""
    worker, names = trial.amqp(), [f"q{it}" for it in range(count)]
    filled = (amqp.declare_queue(it) + amqp.publish("", it) * (DELIVERIES // count) for it in names)
    amqp.perform(worker, filled)
    worker.send(amqp.prefetch(1, is_shared=True) + b"".join(amqp.consume(it, it) for it in names))
    amqp.await_methods(worker, amqp.BASIC_DELIVER)
    with trial.timing("Consumers that share a prefetch; the unit is a delivery", DELIVERIES):
        for tag in range(1, DELIVERIES):
            worker.send(amqp.ack(tag))
            amqp.await_methods(worker, amqp.BASIC_DELIVER)


def unacked(trial: Trial, count: int) -> None:
    """Holds many deliveries, and settles them in random order: first in vain, then for good."""
    tags = random.Random(0).sample(range(1, count + 1), count)
    for queue, title, settle in [
        ("a", "acknowledged in random order", map(amqp.ack, tags)),
        ("b", "every 20th acknowledged and rolled back", _rolled_back(tags[::20])),
    ]:
        worker = trial.amqp()
        amqp.perform(worker, [amqp.declare_queue(queue), amqp.publish("", queue) * count])
        worker.send(amqp.consume(queue, "c"))
        amqp.await_methods(worker, amqp.BASIC_DELIVER, count)
        with trial.timing(f"Deliveries held, {title}", count):
            amqp.perform(worker, [*settle, amqp.declare_queue(queue)])


def _rolled_back(tags: list[int]) -> list[bytes]:
    undo = method(amqp.TX_ROLLBACK, b"")
    return [method(amqp.TX_SELECT, b""), *(amqp.ack(tag) + undo for tag in tags)]


CASES = [
    Case(channels, 200),
    Case(consumers, 5000),
    Case(shared_prefetch, 100),
    Case(unacked, 10_000),
]
