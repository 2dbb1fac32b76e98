"""One acknowledged publish with each client, over a connection on the terms that a test gives.

A sender takes `Terms` and a topic of one level, and raises `Refused` with its client's own words.
"""

import asyncio
import shutil
import subprocess
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial

import aiokafka
import amqp
import confluent_kafka
import kafka
import pika
from broker import HOST, PATIENCE_S, Broker, lacking
from certificates import Certificate
from mqtt_client import V5, V31, V311, Client


class Refused(Exception):
    pass


@dataclass
class Terms:
    broker: Broker
    login: str | None = None
    password: str | None = None
    vhost: str = "/"
    host: str = HOST
    tls: bool = False
    certificate: Certificate | None = None

    @classmethod
    def of(cls, broker, user, **terms):
        """Names the user's namespace in both of the places that protocols have for it."""
        return cls(broker, user.login, user.password, user.namespace, **terms)

    @property
    def address(self):
        return f"{self.host}:{self.broker.port}"

    def context(self):
        return self.broker.authority.context(self.certificate) if self.tls else None

    def security_protocol(self):
        return ("SASL_" if self.login else "") + ("SSL" if self.tls else "PLAINTEXT")

    def librdkafka(self, mechanism="PLAIN"):
        config = {"bootstrap.servers": self.address, "security.protocol": self.security_protocol()}
        config |= {"broker.address.family": "v4", "socket.nagle.disable": "true"}
        if self.login:
            config["sasl.mechanism"] = mechanism
            config |= {"sasl.username": self.login, "sasl.password": self.password}
        if self.tls:
            config["ssl.ca.location"] = str(self.broker.authority.file)
        if self.certificate:
            cert, key = map(str, self.certificate)
            config |= {"ssl.certificate.location": cert, "ssl.key.location": key}
        return config

    def python_kafka(self, mechanism):
        """The keywords that kafka-python and aiokafka share."""
        return {
            "bootstrap_servers": self.address,
            "security_protocol": self.security_protocol(),
            "ssl_context": self.context(),
            "sasl_mechanism": mechanism,
            "sasl_plain_username": self.login,
            "sasl_plain_password": self.password,
        }

    def pika(self):
        if self.login:
            credentials = pika.PlainCredentials(self.login, self.password)
        else:
            credentials = ExternalOrAnonymous()
        tls = pika.SSLOptions(self.context(), self.host) if self.tls else None
        parameters = pika.ConnectionParameters(HOST, self.broker.port, self.vhost, credentials)
        parameters.ssl_options = tls
        return parameters


class ExternalOrAnonymous(pika.credentials.ExternalCredentials):
    """pika has no ANONYMOUS of its own."""

    def response_for(self, start):
        chosen = super().response_for(start)
        return chosen if chosen[0] else ("ANONYMOUS", b"")


@contextmanager
def _refused_by(*errors):
    try:
        yield
    except errors as error:
        raise Refused(f"{error!r} {error}") from error


def run(*command, stdin=""):
    if not shutil.which(command[0]):
        lacking(f"install {command[0]}")
    command = list(map(str, command))
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=PATIENCE_S)
    if done.returncode:
        raise Refused(done.stderr)
    return done.stdout


def with_paho(terms, topic, version=V5, transport="tcp"):
    login = {"user": terms.login, "password": terms.password}
    with _refused_by(OSError):
        options = {"host": terms.host, "tls": terms.context(), "transport": transport}
        client = Client(terms.broker, version, topic, **login, **options)
    if client.reason.is_failure:
        raise Refused(f"{client.reason}: {getattr(client.connack, 'ReasonString', '')}")
    with closing(client.paho.socket()):
        if (code := client.publish(topic, b"sent")) >= 0x80:
            raise Refused(f"PUBACK {code:#x}")


def mosquitto_options(terms):
    options = ["-h", terms.host, "-p", terms.broker.port, "--nodelay"]
    options += ["-u", terms.login, "-P", terms.password] if terms.login else []
    options += ["--cafile", terms.broker.authority.file] if terms.tls else []
    if terms.certificate:
        options += ["--cert", terms.certificate.cert, "--key", terms.certificate.key]
    return options


def with_mosquitto(terms, topic):
    run("mosquitto_pub", *mosquitto_options(terms), "-q", 1, "-t", topic, "-m", "sent")


def with_pika(terms, topic):
    with (
        _refused_by(OSError, pika.exceptions.AMQPError),
        pika.BlockingConnection(terms.pika()) as connection,
    ):
        channel = connection.channel()
        channel.confirm_delivery()
        channel.basic_publish("amq.topic", topic, b"sent")


def with_py_amqp(terms, topic):
    """It chooses EXTERNAL if that is offered, and else AMQPLAIN."""
    tls = terms.tls and {"ca_certs": terms.broker.authority.file, "server_hostname": terms.host}
    if terms.certificate:
        tls |= {"certfile": terms.certificate.cert, "keyfile": terms.certificate.key}
    login = (terms.login or "guest", terms.password or "guest")
    options = {"virtual_host": terms.vhost, "ssl": tls, "confirm_publish": True}
    with (
        _refused_by(OSError, amqp.AMQPError),
        amqp.Connection(terms.broker.address, *login, **options) as connection,
    ):
        connection.channel().basic_publish(amqp.Message(b"sent"), "amq.topic", topic)


def with_librdkafka(terms, topic, mechanism="PLAIN"):
    """The first error counts, though the client would try again."""
    outcomes = []
    config = terms.librdkafka(mechanism) | {"error_cb": outcomes.append, "log_level": 0}
    producer = confluent_kafka.Producer(config)
    producer.produce(topic, b"sent", on_delivery=lambda error, _: outcomes.append(error))
    deadline = time.monotonic() + PATIENCE_S
    while not outcomes:
        assert time.monotonic() < deadline, "gave up waiting for a delivery report"
        producer.poll(0.01)
    producer.purge()
    producer.flush(0)
    if outcomes[0]:
        raise Refused(str(outcomes[0]))


def kcat(terms, *options, mechanism="PLAIN", stdin=""):
    config = [f"-X{key}={value}" for key, value in terms.librdkafka(mechanism).items()]
    return run("kcat", *config, *options, stdin=stdin)


def with_kcat(terms, topic, mechanism="PLAIN"):
    kcat(terms, "-P", "-t", topic, mechanism=mechanism, stdin="sent")


def with_kafka_python(terms, topic, mechanism="PLAIN"):
    with (
        _refused_by(kafka.errors.KafkaError),
        closing(kafka.KafkaProducer(**terms.python_kafka(mechanism))) as producer,
    ):
        producer.send(topic, b"sent").get(PATIENCE_S)


def with_aiokafka(terms, topic, mechanism="PLAIN"):
    async def send():
        producer = aiokafka.AIOKafkaProducer(**terms.python_kafka(mechanism))
        try:
            await producer.start()
            await producer.send_and_wait(topic, b"sent")
        finally:
            await producer.stop()

    with _refused_by(aiokafka.errors.KafkaError):
        asyncio.run(send())


SENDERS = {
    "paho-3.1": partial(with_paho, version=V31),
    "paho-3.1.1": partial(with_paho, version=V311),
    "paho-5": with_paho,
    "paho-websocket": partial(with_paho, transport="websockets"),
    "mosquitto": with_mosquitto,
    "pika": with_pika,
    "py-amqp": with_py_amqp,
    "librdkafka": with_librdkafka,
    "kcat": with_kcat,
    "kafka-python": with_kafka_python,
    "aiokafka": with_aiokafka,
}
