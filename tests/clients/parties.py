"""Publishers and consumers with one interface over the three protocols' real clients."""

import collections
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


@dataclass
class Message:
    """What a consumer got, with the topic as MQTT spells it and the client's own object."""

    topic: str
    payload: bytes
    headers: dict
    native: object = field(repr=False)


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

    def __init__(self, broker, session="", window=100):
        super().__init__()
        self.answers = {}
        self.client = paho.Client(paho.CallbackAPIVersion.VERSION2, session, protocol=paho.MQTTv5)
        self.client.max_inflight_messages = 0
        self.client.on_connect = lambda _, __, flags, *___: self.answers.update(connect=flags)
        self.client.on_disconnect = lambda _, __, ___, why, ____: self.answers.update(end=why)
        self.client.on_subscribe = lambda _, __, mid, why, ___: self.answers.update({mid: why[0]})
        self.client.on_publish = lambda _, __, mid, why, ___: self.answers.update({mid: why})
        self.client.on_message = self._collect
        terms = Properties(PacketTypes.CONNECT)
        terms.SessionExpiryInterval = 3600 if session else 0
        terms.ReceiveMaximum = window
        self.client.connect(HOST, broker.port, clean_start=not session, properties=terms)
        self.session_present = self._answer("connect").session_present

    def _collect(self, _, __, message):
        headers = dict(getattr(message.properties, "UserProperty", []))
        self.inbox.append(Message(message.topic, message.payload, headers, message))

    def _answer(self, key):
        self.poll_until(lambda: key in self.answers, f"the answer to {key}")
        return self.answers.pop(key)

    def poll(self):
        self.client.loop(POLL_S)

    def subscribe(self, source, qos=1):
        assert not self._answer(self.client.subscribe(source, qos)[1]).is_failure
        return self

    def publish(self, topic, *payloads, headers=None, **fields):
        """Returns once all of them are acknowledged."""
        properties = Properties(PacketTypes.PUBLISH)
        if headers:
            properties.UserProperty = list(headers.items())
        for name, value in fields.items():
            setattr(properties, name, value)
        sent = [self.client.publish(topic, it, 1, properties=properties) for it in payloads]
        assert not any(self._answer(it.mid).is_failure for it in sent)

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

    def consume(self, queue, prefetch=500, ack=True):
        def collect(channel, method, properties, body):
            topic = dotted(method.routing_key)
            self.inbox.append(Message(topic, body, properties.headers or {}, (method, properties)))
            if ack:
                channel.basic_ack(method.delivery_tag)

        self.channel.basic_qos(prefetch_count=prefetch)
        self.channel.basic_consume(queue, collect)
        return self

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
        errors = []
        fields["on_delivery"] = lambda error, _: errors.append(error)
        for payload in payloads:
            self.producer.produce(dotted(topic), payload, headers=headers or {}, **fields)
        self.producer.flush(PATIENCE_S)
        assert errors == [None] * len(payloads)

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
            headers = {name: value.decode() for name, value in record.headers() or []}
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
