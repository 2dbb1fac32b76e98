"""Fixtures for tests of access: a namespace for each test, and clients that log in to it."""

from contextlib import ExitStack, closing, suppress

import confluent_kafka.admin
import pika
import pytest
from kafka.protocol import sasl
from kafka_client import Librdkafka, Wire
from mqtt_client import V5, Client
from secured import running_secured
from senders import Terms


class Clients:
    """Connects as a `secured.User`, and closes each client after the test."""

    def __init__(self, broker, cleanup):
        self._broker = broker
        self._cleanup = cleanup

    def mqtt(self, user, client_id="", version=V5, **options):
        login = {"user": user.login, "password": user.password}
        client = Client(self._broker, version, client_id, **login, **options)
        self._cleanup.callback(_drop, client)
        return client

    def amqp(self, user):
        connection = pika.BlockingConnection(Terms.of(self._broker, user).pika())
        self._cleanup.callback(_close, connection)
        return connection

    def channel(self, user):
        """A channel on which each publish waits for its confirm."""
        channel = self.amqp(user).channel()
        channel.confirm_delivery()
        return channel

    def producer(self, user, **options):
        rdkafka = Librdkafka(self._broker, self._cleanup)
        return self._cleanup.enter_context(rdkafka.producer(**self._config(user), **options))

    def consumer(self, user, topic=None, **options):
        rdkafka = Librdkafka(self._broker, self._cleanup)
        return rdkafka.consumer(topic, **self._config(user), **options)

    def admin(self, user):
        admin = confluent_kafka.admin.AdminClient(self._config(user))
        # Its requests fail once nothing refers to it.
        self._cleanup.callback(admin.poll, 0)
        return admin

    def wire(self, user):
        wire = self._cleanup.enter_context(closing(Wire(self._broker)))
        handshake = sasl.SaslHandshakeRequest(version=1, mechanism="PLAIN")
        token = f"\0{user.login}\0{user.password}".encode()
        login = sasl.SaslAuthenticateRequest(version=2, auth_bytes=token)
        assert wire.send(handshake, sasl.SaslHandshakeResponse)().error_code == 0
        assert wire.send(login, sasl.SaslAuthenticateResponse)().error_code == 0
        return wire

    def _config(self, user):
        return Terms.of(self._broker, user).librdkafka()


def _drop(client):
    if connection := client.paho.socket():
        connection.close()


def _close(connection):
    with suppress(pika.exceptions.AMQPConnectionError):
        connection.close()


def ready(space, queue):
    return space.show("queue", queue)["ready"]


@pytest.fixture(scope="module")
def broker():
    with running_secured(2, "--sys-interval=100ms", tls=True) as broker:
        yield broker


@pytest.fixture
def space(broker, name):
    """A namespace that holds nothing."""
    return broker.namespace(name)


@pytest.fixture
def clients(broker):
    with ExitStack() as cleanup:
        yield Clients(broker, cleanup)
