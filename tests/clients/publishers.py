"""Lasting publishers that pipeline the messages of a ledger, and tell it what they hear."""

import random

import confluent_kafka
import pika
from lasting import (
    KAFKA_HASTE,
    LastingMqtt,
    amqp_parameters,
    check_amqp_ending,
    converse_amqp,
    cut,
)
from parties import POLL_S, dotted

KAFKA_TOPIC = "load.kafka"
PERSISTENT = pika.BasicProperties(delivery_mode=2)


class MqttPublisher(LastingMqtt):
    """With a session, it sends again whatever its last connection left unacknowledged."""

    def __init__(self, broker, ledger, qos=1, session="", retain=False):
        super().__init__(broker, session)
        self.ledger, self.qos, self.retain = ledger, qos, retain
        self.numbers = {}
        self.client.on_publish = self._on_publish

    def greeted(self):
        if self.qos == 1:
            self.ledger.repeat()

    def work(self):
        for number, key, payload in self.ledger.refill():
            topic = f"load/mqtt{self.qos}/{key}"
            self.numbers[self.client.publish(topic, payload, self.qos, self.retain).mid] = number

    def _on_publish(self, _, __, mid, reason, ___):
        assert not reason.is_failure, reason
        self.ledger.acknowledge(self.numbers.pop(mid))


class AmqpPublisher:
    """With confirms. It gives up what its last connection left unconfirmed."""

    def __init__(self, broker, ledger):
        self.broker, self.ledger = broker, ledger

    def converse(self, goes_on):
        earlier, endings = self.ledger.sent, []

        def publish_on(channel):
            def refill():
                for _, key, payload in self.ledger.refill():
                    channel.basic_publish("amq.topic", f"load.amqp.{key}", payload, PERSISTENT)

            def tick(_=None):
                if channel.is_open and goes_on():
                    refill()
                    connection.ioloop.call_later(POLL_S, tick)
                elif connection.is_open:
                    cut(connection._transport._sock)

            def confirmed(frame):
                assert isinstance(frame.method, pika.spec.Basic.Ack), frame
                last = earlier + frame.method.delivery_tag
                covered = [it for it in self.ledger.pending if it <= last]
                for number in covered if frame.method.multiple else [last]:
                    self.ledger.acknowledge(number)
                refill()

            channel.add_on_close_callback(lambda _, reason: endings.append(reason))
            channel.confirm_delivery(confirmed, tick)

        def closed(_, reason):
            endings.append(reason)
            connection.ioloop.stop()

        connection = pika.SelectConnection(
            amqp_parameters(self.broker),
            on_open_callback=lambda _: connection.channel(on_open_callback=publish_on),
            on_open_error_callback=closed,
            on_close_callback=closed,
        )
        connection.ioloop.start()
        connection.ioloop.close()
        self.ledger.abandon()
        for reason in endings:
            # pika ends the connection over an exception in a callback, and gives it as the reason.
            assert "AssertionError" not in repr(reason), reason
            assert not isinstance(reason, pika.exceptions.ChannelClosedByBroker), reason
            check_amqp_ending(reason)


class TransactionPublisher:
    """Commits a window of messages at a time, and rolls some back instead."""

    def __init__(self, broker, ledger):
        self.broker, self.ledger = broker, ledger
        self.random = random.Random(ledger.name)

    def converse(self, goes_on):
        def work(channel):
            channel.tx_select()
            while goes_on():
                messages = list(self.ledger.refill())
                for _, key, payload in messages:
                    channel.basic_publish(
                        "amq.topic", dotted(f"load/tx/{key}"), payload, PERSISTENT
                    )
                if not messages:
                    channel.connection.sleep(POLL_S)
                elif self.random.random() < 0.1:
                    channel.tx_rollback()
                    self.ledger.abandon()
                else:
                    self.ledger.commit()
                    channel.tx_commit()
                    for number, *_ in messages:
                        self.ledger.acknowledge(number)

        converse_amqp(self.broker, work)
        self.ledger.abandon()


class KafkaPublisher:
    """Sends each ledger to a partition of its own. Its connections are librdkafka's business."""

    def __init__(self, broker, ledgers, **settings):
        self.ledgers = ledgers
        defaults = {"bootstrap.servers": broker.address, "message.max.bytes": 4 << 20}
        self.producer = confluent_kafka.Producer(defaults | KAFKA_HASTE | settings)

    def converse(self, goes_on):
        while goes_on():
            for partition, ledger in enumerate(self.ledgers):
                for number, key, payload in ledger.refill():
                    answered = self._answer_to(ledger, number)
                    self.producer.produce(KAFKA_TOPIC, payload, key, partition, answered)
            self.producer.poll(POLL_S)

    def _answer_to(self, ledger, number):
        def answered(error, record):
            if error is None:
                ledger.acknowledge(number, (record.topic(), record.partition(), record.offset()))
            else:
                ledger.fail(number, error)

        return answered

    def close(self):
        self.producer.purge()
        self.producer.close()
