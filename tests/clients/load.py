"""Pipelined publishers on all three protocols that remember what was acknowledged."""

from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from threading import Event

import pika
from broker import HOST, PATIENCE_S, wait_for
from parties import POLL_S, KafkaProducer, Mqtt

WINDOW = 64
KEYS = 7


class Ledger:
    """One publisher's messages. Each payload is its name, its number, and filling."""

    def __init__(self, name):
        self.name = name
        self.sent = 0
        self.acknowledged = set()
        self.is_stopping = False

    def payload(self, number):
        return f"{self.name} {number} ".encode() * (1 + number % 50)

    def refill(self, send):
        """Calls `send(number, key, payload)` until the window is full."""
        while not self.is_stopping and self.sent - len(self.acknowledged) < WINDOW:
            self.sent += 1
            send(self.sent, f"key{self.sent % KEYS}", self.payload(self.sent))

    @property
    def is_finished(self):
        return self.is_stopping and self.sent == len(self.acknowledged)


def check(ledgers, *sequences):
    """The sequences hold all that was acknowledged, once and in order, and nothing unsent."""
    by_name = {ledger.name: ledger for ledger in ledgers}
    found = {name: set() for name in by_name}
    for sequence in sequences:
        last = dict.fromkeys(by_name, 0)
        for payload in sequence:
            name, number = payload.decode().split(" ")[:2]
            number = int(number)
            assert number <= by_name[name].sent and payload == by_name[name].payload(number)
            assert number > last[name] and number not in found[name], f"{name} {number} is late"
            last[name] = number
            found[name].add(number)
    for ledger in ledgers:
        assert ledger.acknowledged - found[ledger.name] == set(), f"lost from {ledger.name}"


def _mqtt(broker, ledger, _):
    mqtt, numbers = Mqtt(broker), {}

    def send(number, key, payload):
        numbers[mqtt.client.publish(f"load/mqtt/{key}", payload, 1).mid] = number

    def acknowledged(_, __, mid, reason, ___):
        assert not reason.is_failure
        ledger.acknowledged.add(numbers.pop(mid))

    mqtt.client.on_publish = acknowledged
    while "end" not in mqtt.answers and not ledger.is_finished:
        ledger.refill(send)
        mqtt.poll()
    mqtt.close()


def _amqp(broker, ledger, _):
    def publish_on(channel):
        def send(_, key, payload):
            persistent = pika.BasicProperties(delivery_mode=2)
            channel.basic_publish("amq.topic", f"load.amqp.{key}", payload, persistent)

        def confirmed(frame):
            assert isinstance(frame.method, pika.spec.Basic.Ack)
            tag = frame.method.delivery_tag
            ledger.acknowledged.update(range(1 if frame.method.multiple else tag, tag + 1))
            ledger.refill(send)
            if ledger.is_finished:
                channel.connection.close()

        channel.confirm_delivery(confirmed, lambda _: ledger.refill(send))

    def closed(connection, _):
        connection.ioloop.stop()

    pika.SelectConnection(
        pika.ConnectionParameters(HOST, broker.port),
        on_open_callback=lambda connection: connection.channel(on_open_callback=publish_on),
        on_open_error_callback=closed,
        on_close_callback=closed,
    ).ioloop.start()


def _kafka(broker, ledger, broker_ended):
    with KafkaProducer(broker, retries=0, log_level=0) as kafka:

        def send(number, key, payload):
            def answered(error, _):
                if error is None:
                    ledger.acknowledged.add(number)

            kafka.producer.produce("load.kafka", payload, key, on_delivery=answered)

        while not broker_ended.is_set() and not ledger.is_finished:
            ledger.refill(send)
            kafka.producer.poll(POLL_S)


def wait_for_more(ledgers, count=300):
    """Waits until each publisher has had `count` more acknowledgements."""
    goals = [(it, len(it.acknowledged) + count) for it in ledgers]
    wait_for(
        lambda: all(len(it.acknowledged) >= goal for it, goal in goals),
        "every protocol's acknowledgements",
    )


@contextmanager
def load(broker, label):
    """Publishes under `load/`. The block starts in mid-flow, and may end the broker.

    If it does not, the publishers stop after it, once all that they have sent is acknowledged.
    """
    ledgers = {run: Ledger(f"{run.__name__[1:]}-{label}") for run in (_mqtt, _amqp, _kafka)}
    broker_ended = Event()
    with ThreadPoolExecutor(len(ledgers)) as pool:
        runs = [pool.submit(run, broker, ledger, broker_ended) for run, ledger in ledgers.items()]
        try:
            wait_for_more(ledgers.values())
            yield list(ledgers.values())
        finally:
            for ledger in ledgers.values():
                ledger.is_stopping = True
            if broker.process.poll() is None and wait(runs, PATIENCE_S).not_done:
                broker.kill()
            broker_ended.set()
            for run in runs:
                run.result(PATIENCE_S)
