"""Visitors that come, make things under names that are never used again, and go.

Half of them leave without a goodbye. All that they make is temporary or is deleted, so a broker
that forgets what it should is the same after them as before.
"""

import random
import socket
import struct
import time
import uuid
from collections import Counter
from contextlib import closing

from broker import wait_for
from confluent_kafka import TopicPartition
from http_client import exchange
from mqtt_client import V5, V311, Client, will
from parties import POLL_S, Amqp, KafkaProducer, payloads
from raw import AMQP_HEADER, Wire, mqtt_connect, mqtt_packet, text16

from .readers import kafka_consumer

FRESH_TOPICS = 5000
"""For one visit."""

OPENINGS = [b"", mqtt_connect(5), AMQP_HEADER, b"\0\0\0\x20\0\x12", b"GET /healthz HTTP/1.1\r\n"]


def reset(connection):
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()


class Visit:
    def __init__(self, broker, random):
        self.broker, self.random = broker, random
        self.name = uuid.uuid4().hex
        self.is_abrupt = random.random() < 0.5
        self.payload = random.randbytes(random.choice([10, 1000, 50_000]))

    def _leave_mqtt(self, client):
        if self.is_abrupt:
            reset(client.paho.socket())
        else:
            client.disconnect()

    def _leave_amqp(self, client):
        if self.is_abrupt:
            # pika has to notice, or it would keep its own descriptors.
            client.drop()
            while client.connection._impl.is_open:
                client.connection._impl.ioloop.poll()
                client.connection._impl.ioloop.process_timeouts()
            client.connection._cleanup()
        else:
            client.close()

    def _echo(self, client, topic_filter, qos=1, **options):
        client.subscribe(topic_filter, qos=qos)
        client.publish(f"churn/{self.name}/a", self.payload, qos=qos, **options)
        assert client.payloads(1) == [self.payload]

    def mqtt(self):
        version, last_will = self.random.choice([V311, V5]), will(f"churn/{self.name}/will")
        client = Client(self.broker, version, self.name, will=last_will, keep_alive_s=60)
        self._echo(
            client, f"churn/{self.name}/{self.random.choice('a+#')}", self.random.randint(0, 2)
        )
        self._leave_mqtt(client)

    def mqtt_session(self):
        """Leaves a session to expire, with a message and a retained one that does so too."""
        terms = {"clean": False, "manual_ack": True, "SessionExpiryInterval": 2}
        client = Client(self.broker, V5, self.name, **terms)
        self._echo(client, f"churn/{self.name}/#", retain=True, MessageExpiryInterval=60)
        client.publish(f"churn/{self.name}/a", b"", retain=True)
        self._leave_mqtt(client)

    def mqtt_share(self):
        client = Client(self.broker, V5, manual_ack=True)
        self._echo(client, f"$share/{self.name}/churn/{self.name}/#")
        self._leave_mqtt(client)

    def websocket(self):
        client = Client(self.broker, V5, self.name, transport="websockets")
        self._echo(client, f"churn/{self.name}/a")
        if not self.is_abrupt:
            client.paho.disconnect()
        if connection := client.paho.socket():
            connection.close()

    def fresh_topics(self):
        topics = (f"churn/{self.name}/{index}".encode() for index in range(FRESH_TOPICS))
        with Wire(self.broker) as wire:
            wire.log_in_mqtt(4)
            wire.send(b"".join(mqtt_packet(0x30, text16(it)) for it in topics) + b"\xc0\0")
            assert wire.mqtt_packet() == (0xD0, b"")

    def amqp(self):
        """Leaves an exclusive queue with a message."""
        client = Amqp(self.broker).subscribe(f"churn/{self.name}/#")
        client.publish(f"churn/{self.name}/a", self.payload, self.payload)
        assert payloads(client.take(1)) == [self.payload]
        self._leave_amqp(client)

    def amqp_exchange(self):
        """Leaves a durable queue to expire with an unacked message, and its exchange with it."""
        client, name = Amqp(self.broker), self.name
        client.channel.exchange_declare(name, "fanout", durable=True, auto_delete=True)
        client.channel.queue_declare(name, durable=True, arguments={"x-expires": 2000})
        client.consume(name, ack=False).channel.queue_bind(name, name)
        client.channel.basic_publish(name, "", self.payload)
        assert payloads(client.take(1)) == [self.payload]
        self._leave_amqp(client)

    def kafka(self):
        """Makes a stream and a group, and deletes the stream. The group is left to expire."""
        self.broker.create("stream", self.name)
        with KafkaProducer(self.broker, **{"enable.idempotence": True, "log_level": 0}) as kafka:
            kafka.publish(self.name, self.payload)
        # A static member does not say that it leaves, and is removed when its session ends.
        member = {"group.instance.id": "only"} if self.is_abrupt else {}
        member |= {"group.id": self.name, "session.timeout.ms": 20_000}
        with kafka_consumer(self.broker, **member) as consumer:
            consumer.subscribe([self.name])
            record = wait_for(lambda: consumer.poll(POLL_S), "the record")
            assert record.value() == self.payload, record.error()
            consumer.commit(offsets=[TopicPartition(self.name, 0, 1)], asynchronous=False)
        self.broker.delete("stream", self.name)

    def http(self):
        target = self.random.choice(["/metrics", "/api/v1/status", "/", "/readyz"])
        assert exchange(self.broker, "GET", target).status == 200, target
        message = {"topic": f"churn/{self.name}", "payload": "-"}
        self.broker.api("POST", "namespaces/default/publish", message)

    def stammer(self):
        """Goes away in the middle of its first words."""
        opening = self.random.choice(OPENINGS)
        with closing(socket.create_connection(self.broker.address.split(":"))) as connection:
            connection.sendall(opening[: self.random.randint(0, len(opening))])
            if self.is_abrupt:
                reset(connection)


WEIGHTS = {
    Visit.mqtt: 10,
    Visit.mqtt_session: 5,
    Visit.mqtt_share: 3,
    Visit.websocket: 4,
    Visit.fresh_topics: 1,
    Visit.amqp: 5,
    Visit.amqp_exchange: 3,
    Visit.kafka: 1,
    Visit.http: 4,
    Visit.stammer: 10,
}


class Churn:
    """A lasting client that pays one visit after another, each kind in its turn."""

    def __init__(self, broker, seed, interval_s, is_excused):
        """`is_excused(began_at)` tells whether a visit that began then may fail."""
        self.broker, self.random = broker, random.Random(seed)
        self.interval_s, self.is_excused = interval_s, is_excused
        self.visits, self.excused, self.plan = Counter(), 0, []

    def converse(self, goes_on):
        while goes_on():
            if not self.plan:
                self.plan = self.random.sample(
                    list(WEIGHTS), sum(WEIGHTS.values()), counts=WEIGHTS.values()
                )
            kind, began_at = self.plan.pop(), time.monotonic()
            try:
                kind(Visit(self.broker, self.random))
                self.visits[kind.__name__] += 1
            except Exception:
                if not self.is_excused(began_at):
                    raise
                self.excused += 1
            time.sleep(max(0, began_at + self.interval_s - time.monotonic()))
