"""Publishers and consumers with one interface over the three protocols' real clients."""

import collections
import socket
import time
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

import confluent_kafka
import paho.mqtt.client as paho
import pika
from broker import HOST, PATIENCE_S
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

POLL_S = 0.02


def dotted(topic):
    """A topic as AMQP and Kafka spell it."""
    return topic.translate(str.maketrans("./+", "/.*"))


def x_arguments(**options):
    """AMQP arguments from keywords: `max_length` is `x-max-length`."""
    return {f"x-{name.replace('_', '-')}": value for name, value in options.items()}


def numbered(start, stop):
    return [b"%d" % number for number in range(start, stop)]


@dataclass
class Message:
    """What a consumer got, with the topic as MQTT spells it and the client's own object."""

    topic: str
    payload: bytes
    headers: dict
    native: object = field(repr=False)
    redelivered: bool = False


class Party(AbstractContextManager):
    """A client that works only while it is polled, and collects what arrives in `inbox`."""

    def __init__(self):
        self.inbox = collections.deque()

    def __exit__(self, *_):
        self.close()

    def poll_until(self, condition, what):
        deadline = time.monotonic() + PATIENCE_S
        while not condition():
            assert time.monotonic() < deadline, f"gave up waiting for {what}"
            self.poll()

    def take(self, count):
        self.poll_until(lambda: len(self.inbox) >= count, f"{count} messages")
        return [self.inbox.popleft() for _ in range(count)]

    def take_through(self, marker):
        """The messages that come ahead of the payload `marker`."""
        messages = []
        while (message := self.take(1)[0]).payload != marker:
            messages.append(message)
        return messages


class Mqtt(Party):
    """An MQTT 5 client at QoS 1. With a `session` id, its session outlives the connection."""

    def __init__(self, broker, session="", window=100, ack=True):
        super().__init__()
        self.answers = {}
        self.client = paho.Client(paho.CallbackAPIVersion.VERSION2, session, protocol=paho.MQTTv5)
        self.client.max_inflight_messages = 0
        self.client.manual_ack_set(not ack)
        self.client.on_connect = lambda _, __, flags, *___: self.answers.update(connect=flags)
        self.client.on_disconnect = lambda _, __, ___, why, ____: self.answers.update(end=why)
        self.client.on_subscribe = lambda _, __, mid, why, ___: self.answers.update({mid: why[0]})
        self.client.on_publish = lambda _, __, mid, why, ___: self.answers.update({mid: why})
        self.client.on_message = self._collect
        terms = Properties(PacketTypes.CONNECT)
        terms.SessionExpiryInterval = 3600 if session else 0
        terms.ReceiveMaximum = window
        self.client.connect(HOST, broker.port, clean_start=not session, properties=terms)
        self.client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.session_present = self._answer("connect").session_present

    def _collect(self, _, __, message):
        headers = dict(getattr(message.properties, "UserProperty", []))
        self.inbox.append(Message(message.topic, message.payload, headers, message, message.dup))

    def _answer(self, key):
        self.poll_until(lambda: key in self.answers, f"the answer to {key}")
        return self.answers.pop(key)

    def poll(self):
        self.client.loop(POLL_S)

    def try_subscribe(self, source, qos=1, **options):
        """Returns SUBACK's code. The options are user properties, with `_` for `-`."""
        properties = Properties(PacketTypes.SUBSCRIBE)
        for name, value in options.items():
            properties.UserProperty = (name.replace("_", "-"), str(value))
        return self._answer(self.client.subscribe(source, qos, properties=properties)[1])

    def subscribe(self, source, qos=1, **options):
        assert not self.try_subscribe(source, qos, **options).is_failure
        return self

    def ack(self, *messages):
        for message in messages:
            self.client.ack(message.native.mid, 1)

    def reject(self, *messages):
        # paho cannot put a reason code in a PUBACK.
        for message in messages:
            self.client.socket().sendall(b"\x40\x03" + message.native.mid.to_bytes(2) + b"\x80")

    def publish(self, topic, *payloads, headers=None, **fields):
        """Returns once all of them are acknowledged."""
        assert all(self.offer(topic, *payloads, headers=headers, **fields))

    def offer(self, topic, *payloads, headers=None, **fields):
        """Returns for each of them whether the broker took it."""
        properties = Properties(PacketTypes.PUBLISH)
        if headers:
            properties.UserProperty = list(headers.items())
        for name, value in fields.items():
            setattr(properties, name, value)
        sent = [self.client.publish(topic, it, 1, properties=properties) for it in payloads]
        return [not self._answer(it.mid).is_failure for it in sent]

    def drop(self):
        self.client.socket().shutdown(socket.SHUT_RDWR)

    def close(self):
        """Says goodbye after any acknowledgements that are still to be written."""
        if self.client.disconnect() == paho.MQTT_ERR_SUCCESS:
            self._answer("end")


class Amqp(Party):
    """An AMQP client with confirms, which acknowledges what it gets unless told otherwise."""

    def __init__(self, broker):
        super().__init__()
        self.connection = pika.BlockingConnection(pika.ConnectionParameters(HOST, broker.port))
        self.channel = self.connection.channel()
        self.channel.confirm_delivery()

    def poll(self):
        self.connection.process_data_events(POLL_S)

    @staticmethod
    def _message(method, properties, body):
        topic, headers = dotted(method.routing_key), properties.headers or {}
        return Message(topic, body, headers, (method, properties), method.redelivered)

    def consume(self, queue, prefetch=500, ack=True, **options):
        """The options are the consumer's `x_arguments`."""

        def collect(channel, method, properties, body):
            self.inbox.append(self._message(method, properties, body))
            if ack:
                channel.basic_ack(method.delivery_tag)

        self.channel.basic_qos(prefetch_count=prefetch)
        self.tag = self.channel.basic_consume(queue, collect, arguments=x_arguments(**options))
        return self

    def siphon(self, queue):
        """Consumes with no acks, which is several times as fast."""

        def collect(_, *delivery):
            self.inbox.append(self._message(*delivery))

        self.channel.basic_consume(queue, collect, auto_ack=True)
        return self

    def cancel(self):
        self.channel.basic_cancel(self.tag)

    def close_channel(self):
        """Sends `channel.close` alone. pika would cancel each consumer first."""
        self.channel._consumer_infos.clear()
        self.channel._impl._consumers.clear()
        self.channel.close()

    def get(self, queue, ack=True):
        """The queue's next message, or `None`."""
        delivery = self.channel.basic_get(queue, auto_ack=ack)
        return delivery[0] and self._message(*delivery)

    def ack(self, *messages):
        for message in messages:
            self.channel.basic_ack(message.native[0].delivery_tag)

    def reject(self, *messages, requeue=False):
        for message in messages:
            self.channel.basic_reject(message.native[0].delivery_tag, requeue)

    def requeue(self, *messages):
        self.reject(*messages, requeue=True)

    def subscribe(self, *filters):
        queue = self.channel.queue_declare("", exclusive=True).method.queue
        for it in filters:
            self.channel.queue_bind(queue, "amq.topic", dotted(it))
        return self.consume(queue)

    def publish(self, topic, *payloads, headers=None, **fields):
        """Returns once all of them are confirmed."""
        properties = pika.BasicProperties(headers=headers, delivery_mode=2, **fields)
        for payload in payloads:
            self.channel.basic_publish("amq.topic", dotted(topic), payload, properties)

    def offer(self, topic, *payloads, **options):
        """Returns for each of them whether the broker took it."""

        def is_taken(payload):
            try:
                self.publish(topic, payload, **options)
            except pika.exceptions.NackError:
                return False
            return True

        return list(map(is_taken, payloads))

    def drop(self):
        """Ends the connection as a crash would. `close` cancels each consumer first."""
        self.connection._impl._transport._sock.shutdown(socket.SHUT_RDWR)

    def close(self):
        if self.connection.is_open:
            self.connection.close()


class KafkaProducer(Party):
    def __init__(self, broker, **settings):
        super().__init__()
        defaults = {"bootstrap.servers": broker.address, "message.max.bytes": 4 << 20}
        self.producer = confluent_kafka.Producer(defaults | settings)

    def publish(self, topic, *payloads, headers=None, **fields):
        """Returns once all of them are acknowledged."""
        assert all(self.offer(topic, *payloads, headers=headers, **fields))

    def offer(self, topic, *payloads, headers=None, **fields):
        """Returns for each of them whether the broker took it."""
        errors = []
        fields["on_delivery"] = lambda error, _: errors.append(error)
        for payload in payloads:
            self.producer.produce(dotted(topic), payload, headers=headers or {}, **fields)
        assert self.producer.flush(PATIENCE_S) == 0
        return [error is None for error in errors]

    def close(self):
        self.producer.purge()
        self.producer.close()


class KafkaConsumer(Party):
    """Reads a stream from its beginning."""

    def __init__(self, broker, stream, partitions=1):
        super().__init__()
        self.consumer = confluent_kafka.Consumer(
            {
                "bootstrap.servers": broker.address,
                "group.id": "unused",
                "enable.auto.commit": False,
                "check.crcs": True,
                "fetch.wait.max.ms": 50,
            }
        )
        start = confluent_kafka.OFFSET_BEGINNING
        self.consumer.assign(
            [confluent_kafka.TopicPartition(stream, index, start) for index in range(partitions)]
        )

    def poll(self):
        for record in self.consumer.consume(1000, POLL_S):
            assert record.error() is None
            headers = {k: v.decode(errors="replace") for k, v in record.headers() or []}
            self.inbox.append(Message(headers.get("x-topic"), record.value(), headers, record))

    def close(self):
        self.consumer.close()


PUBLISHERS = {"mqtt": Mqtt, "amqp": Amqp, "kafka": KafkaProducer}


def payloads(messages):
    return [message.payload for message in messages]


def read_stream(broker, stream):
    """All that is in a stream now."""
    stats = broker.show("stream", stream)["partition_stats"]
    with KafkaConsumer(broker, stream, len(stats)) as consumer:
        return consumer.take(sum(it["end_offset"] - it["start_offset"] for it in stats))


def drain_queue(broker, queue):
    """Takes and acknowledges all that is in a queue now."""
    ready = broker.show("queue", queue)["ready"]
    with Amqp(broker) as consumer:
        return consumer.consume(queue).take(ready)
