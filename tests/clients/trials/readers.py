"""Lasting consumers that write a history. Each counts in `progress` what it has finished."""

import random
from contextlib import closing, suppress

from confluent_kafka import Consumer, KafkaException, TopicPartition
from lasting import KAFKA_HASTE, LastingMqtt, converse_amqp
from parties import POLL_S

from .history import (
    Connected,
    Got,
    OffsetsAcknowledged,
    OffsetsSent,
    Place,
    Rejected,
    Settled,
    Settling,
)

GROUP = "auditors"


class SessionReader(LastingMqtt):
    """Resumes a persistent session that has subscribed at QoS 2."""

    def __init__(self, broker, history, name):
        super().__init__(broker, name)
        self.history, self.name, self.progress = history, name, 0
        self.has_session = True
        self.client.on_message = self._on_message

    def greeted(self):
        self.history.add(Connected(self.name))

    def _on_message(self, _, __, message):
        got = Got.of(self.name, message.payload)
        self.history.add(got)
        self.history.add((Settled if message.qos == 2 else Settling)(self.name, [got.id]))
        self.progress += 1


class QueueReader:
    """Consumes the queue `name` over AMQP, and acks in transactions."""

    def __init__(self, broker, history, name):
        self.broker, self.history, self.name, self.progress = broker, history, name, 0

    def converse(self, goes_on):
        def work(channel):
            def collect(_, method, __, body):
                got = Got.of(self.name, body)
                self.history.add(got)
                inbox.append((method.delivery_tag, got.id))

            inbox = []
            self.history.add(Connected(self.name))
            self.prepare(channel)
            channel.basic_qos(prefetch_count=200)
            channel.basic_consume(self.name, collect)
            while goes_on():
                channel.connection.process_data_events(POLL_S)
                if inbox:
                    self.history.add(Settling(self.name, [id for _, id in inbox]))
                    self.settle(channel, inbox)
                    self.progress += len(inbox)
                    inbox.clear()

        converse_amqp(self.broker, work)

    def prepare(self, channel):
        channel.tx_select()

    def settle(self, channel, deliveries):
        channel.basic_ack(deliveries[-1][0], multiple=True)
        channel.tx_commit()
        self.history.add(Settled(self.name, [id for _, id in deliveries]))


class RejectingReader(QueueReader):
    """Rejects every fifth message of each source whenever it comes, and plainly acks the rest."""

    def prepare(self, channel):
        pass

    def settle(self, channel, deliveries):
        last_good = None
        for tag, id in deliveries:
            if id.number % 5:
                last_good = tag
            else:
                self.history.add(Rejected(id))
                channel.basic_reject(tag, requeue=False)
        if last_good:
            channel.basic_ack(last_good, multiple=True)


def kafka_consumer(broker, **settings):
    defaults = {
        "bootstrap.servers": broker.address,
        "group.id": GROUP,
        "enable.auto.commit": False,
        "auto.offset.reset": "earliest",
        "check.crcs": True,
        "fetch.wait.max.ms": 100,
        "fetch.error.backoff.ms": 10,
        "fetch.queue.backoff.ms": 10,
    }
    return closing(Consumer(defaults | KAFKA_HASTE | settings))


class StreamReader:
    """Reads partitions from `positions` on, which it advances. It is `STREAM/name` to the audit."""

    def __init__(self, broker, history, name, positions):
        self.broker, self.history, self.name, self.progress = broker, history, name, 0
        self.positions = dict(positions)

    def converse(self, goes_on):
        with kafka_consumer(self.broker) as consumer:
            consumer.assign([TopicPartition(*at, offset) for at, offset in self.positions.items()])
            while goes_on():
                self.advance(self.read(consumer))

    def read(self, consumer):
        """Returns the offset that follows in each partition that has had records."""
        ends = {}
        for record in consumer.consume(500, POLL_S):
            assert record.error() is None, record.error()
            place = Place(record.topic(), record.partition(), record.offset())
            self.history.add(Got.of(f"{place.stream}/{self.name}", record.value(), place))
            ends[place[:2]] = place.offset + 1
        return ends

    def advance(self, ends):
        self.positions.update(ends)
        self.progress += len(ends)


class GroupReader(StreamReader):
    """A group's one member, whose `positions` are what it has committed.

    Now and then a new process takes its place, as it were, and goes on from the group's offsets.
    """

    def __init__(self, broker, history, name, positions):
        super().__init__(broker, history, name, positions)
        self.random = random.Random(name)

    def converse(self, goes_on):
        uncommitted, retires_at = {}, self.progress + self.random.randrange(500)
        with kafka_consumer(self.broker, **{"group.instance.id": self.name}) as consumer:
            consumer.subscribe(sorted({stream for stream, _ in self.positions}))
            while goes_on() and self.progress <= retires_at:
                uncommitted |= self.read(consumer)
                # A commit fails if the broker ends first, and the next one makes up for it.
                with suppress(KafkaException):
                    self._commit(consumer, uncommitted)
                    uncommitted = {}

    def _commit(self, consumer, ends):
        if ends:
            places = [Place(*at, offset) for at, offset in ends.items()]
            self.history.add(OffsetsSent(places))
            offsets = [TopicPartition(*it) for it in places]
            if not any(it.error for it in consumer.commit(offsets=offsets, asynchronous=False)):
                self.history.add(OffsetsAcknowledged(places))
                self.advance(ends)
