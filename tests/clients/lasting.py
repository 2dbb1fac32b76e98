"""What the clients that outlast their connections have in common.

Each has `converse(goes_on)`, which makes one connection and works until that ends. Once
`goes_on()` is false it ends the connection itself, with no goodbye.
"""

import socket
from contextlib import contextmanager, suppress

import paho.mqtt.client as paho
import pika
from broker import HOST
from mqtt_client import properties
from paho.mqtt.packettypes import PacketTypes
from parties import POLL_S
from pika.adapters.utils.connection_workflow import AMQPConnectorException

AMQP_SHUTDOWN = 320

KAFKA_HASTE = {
    "log_level": 0,
    "reconnect.backoff.ms": 10,
    "reconnect.backoff.max.ms": 50,
    "retry.backoff.ms": 10,
    "retry.backoff.max.ms": 50,
}
"""librdkafka reconnects by itself, and with these as soon as the broker is back."""


def cut(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


class LastingMqtt:
    """One paho client, which keeps its half of a `session` from one connection to the next."""

    def __init__(self, broker, session):
        self.broker, self.session = broker, session
        self.has_session = self.is_greeted = False
        self.client = paho.Client(paho.CallbackAPIVersion.VERSION2, session, protocol=paho.MQTTv5)
        self.client.max_inflight_messages = 0
        self.client.on_connect = self._on_connect

    def converse(self, goes_on):
        terms = {"SessionExpiryInterval": 86_400 if self.session else 0, "ReceiveMaximum": 200}
        terms = properties(PacketTypes.CONNECT, terms)
        self.is_greeted = False
        self._keep_releases()
        try:
            self.client.connect(HOST, self.broker.port, 0, clean_start=False, properties=terms)
        except OSError:
            return
        if connection := self.client.socket():
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while goes_on() and self.client.loop(POLL_S) == paho.MQTT_ERR_SUCCESS:
                if self.is_greeted:
                    self.work()
            cut(connection)

    def _keep_releases(self):
        """At a second try to connect, paho 2.2 turns a PUBREL that it owes into a new PUBLISH. A
        broker that has had the first PUBREL must take that for another message."""
        for message in self.client._out_messages.values():
            if message.state == paho.mqtt_ms_resend_pubrel:
                message.state = paho.mqtt_ms_wait_for_pubcomp

    def _on_connect(self, _, __, flags, reason, ___):
        assert not reason.is_failure, reason
        assert flags.session_present or not self.has_session, f"the session {self.session} is lost"
        self.is_greeted, self.has_session = True, bool(self.session)
        self.greeted()

    def greeted(self):
        """Called on CONNACK, before paho sends again what is unacknowledged."""

    def work(self):
        """Called between reads."""


def check_amqp_ending(error):
    if isinstance(error, pika.exceptions.ConnectionClosedByBroker):
        assert error.reply_code == AMQP_SHUTDOWN, error


def converse_amqp(broker, work):
    """Calls `work(channel)` on a new connection, which may fail at any time."""
    with amqp_failures():
        connection = pika.BlockingConnection(amqp_parameters(broker))
        work(connection.channel())
        cut(connection._impl._transport._sock)
        while True:
            connection.process_data_events(None)


def amqp_parameters(broker):
    return pika.ConnectionParameters(HOST, broker.port, heartbeat=0)


@contextmanager
def amqp_failures():
    try:
        yield
    except (pika.exceptions.AMQPConnectionError, AMQPConnectorException) as error:
        check_amqp_ending(error)
