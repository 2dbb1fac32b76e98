"""Pipelined publishers on all three protocols that remember what was acknowledged."""

from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from threading import Event

from broker import PATIENCE_S, wait_for
from publishers import AmqpPublisher, KafkaPublisher, MqttPublisher

KEYS = 7


class Ledger:
    """One publisher's messages. Each payload is its name, its number, and filling."""

    def __init__(self, name, window=64):
        self.name, self.window = name, window
        self.sent = 0
        self.pending, self.acknowledged = set(), set()
        self.is_stopping = False

    def payload(self, number):
        return f"{self.name} {number} ".encode() * (1 + number % 50)

    def has_room(self):
        return not self.is_stopping and len(self.pending) < self.window

    def refill(self):
        """Gives the number, key and payload of new messages until the window is full."""
        while self.has_room():
            self.pending.add(self.sent + 1)
            self.sent += 1
            yield self.sent, f"key{self.sent % KEYS}", self.payload(self.sent)

    def acknowledge(self, number, place=None):
        """A Kafka producer is told the `place`: stream, partition and offset."""
        self.acknowledged.add(number)
        self.pending.remove(number)

    def fail(self, number, error):
        """The client has given this one up."""
        self.pending.remove(number)

    def repeat(self):
        """The pending messages are about to be sent again, as new ones."""

    def abandon(self):
        """The pending messages will get no answer."""
        self.pending.clear()

    @property
    def is_finished(self):
        return self.is_stopping and not self.pending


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


def wait_for_more(ledgers, count=300):
    """Waits until each publisher has had `count` more acknowledgements."""
    goals = [(it, len(it.acknowledged) + count) for it in ledgers]
    wait_for(
        lambda: all(len(it.acknowledged) >= goal for it, goal in goals),
        "every protocol's acknowledgements",
    )


@contextmanager
def load(broker, label, is_patient=False):
    """Publishes under `load/`. The block starts in mid-flow, and may end the broker.

    If it does not, the publishers stop after it, once all that they have sent is acknowledged.
    The Kafka producer sends a batch again only if it `is_patient`.
    """
    ledgers = [Ledger(f"{protocol}-{label}") for protocol in ("mqtt", "amqp", "kafka")]
    retrying = {"enable.idempotence": True} if is_patient else {"retries": 0}
    kafka = KafkaPublisher(broker, ledgers[2:], **retrying)
    publishers = [MqttPublisher(broker, ledgers[0]), AmqpPublisher(broker, ledgers[1]), kafka]
    broker_ended = Event()

    def publish(publisher, ledger):
        publisher.converse(lambda: not broker_ended.is_set() and not ledger.is_finished)

    with closing(kafka), ThreadPoolExecutor(len(ledgers)) as pool:
        runs = [pool.submit(publish, *pair) for pair in zip(publishers, ledgers, strict=True)]
        try:
            wait_for_more(ledgers)
            yield ledgers
        finally:
            for ledger in ledgers:
                ledger.is_stopping = True
            if broker.process.poll() is None and wait(runs, PATIENCE_S).not_done:
                broker.kill()
            broker_ended.set()
            for run in runs:
                run.result(PATIENCE_S)
    if broker.process.poll() is None:
        assert all(it.sent == len(it.acknowledged) for it in ledgers)
