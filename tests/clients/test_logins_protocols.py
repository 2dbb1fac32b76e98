"""What logging in has of its own in AMQP and in Kafka."""

import json
from contextlib import closing

import pika
import pytest
import tenants
from amqp_client import Consumer, refused
from broker import PATIENCE_S, wait_for
from confluent_kafka import Consumer as KafkaConsumer
from confluent_kafka import KafkaError
from kafka.protocol import sasl
from kafka_client import Wire, produce
from secured import ADMIN, EVERYTHING
from senders import Refused, Terms, kcat, with_pika
from tenants import ready

broker, space, clients = tenants.broker, tenants.space, tenants.clients


def test_the_vhost_alone_chooses_the_namespace_and_a_prefix_must_agree(broker, space):
    user = space.user("ann", **EVERYTHING)
    space.create("queue", "inbox", "news")
    with_pika(Terms(broker, user.name, user.password, space.name), "news")
    other = broker.namespace(f"{space.name}-other")
    with pytest.raises(Refused, match=r"\(403\)"):
        with_pika(Terms(broker, user.login, user.password, other.name), "news")
    assert ready(space, "inbox") == 1


def test_the_brokers_administrator_enters_any_vhost(broker, space):
    space.create("queue", "inbox", "news")
    with_pika(Terms(broker, ADMIN.name, ADMIN.password, space.name), "news")
    assert ready(space, "inbox") == 1


def test_user_id_is_the_users_name_and_no_header_can_pose_as_it(space, clients):
    user = space.user("ann", **EVERYTHING)
    space.create("queue", "inbox", "news")
    space.create("stream", "log", "news")
    channel = clients.channel(user)
    channel.basic_publish("amq.topic", "news", b"", pika.BasicProperties(user_id="ann"))
    claim = [("x-user-id", "root")]
    channel.basic_publish("amq.topic", "news", b"", pika.BasicProperties(headers=dict(claim)))
    clients.mqtt(user).publish("news", b"", UserProperty=claim)
    produce(clients.producer(user), "news", [{"value": b"", "headers": claim}])

    for source, arguments in [("inbox", {}), ("$stream/log", {"x-stream-offset": "first"})]:
        got = [it.properties for it in Consumer(channel, source, arguments=arguments).take(4)]
        assert [it.user_id for it in got] == ["ann", None, None, None]
        assert [it.headers["x-user-id"] for it in got[1:]] == ["root"] * 3
    with refused(406, "user_id"):
        channel.basic_publish("amq.topic", "news", b"", pika.BasicProperties(user_id="root"))


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-256"])
def test_a_client_from_before_kafka_1_sends_its_tokens_bare(broker, space, mechanism):
    user = space.user("ann", **EVERYTHING)
    space.create("stream", "orders")
    old = ["-Xapi.version.request=false", "-Xbroker.version.fallback=0.10.2.0"]
    listing = json.loads(kcat(Terms.of(broker, user), *old, "-L", "-J", mechanism=mechanism))
    assert [it["topic"] for it in listing["topics"]] == ["orders"]


def test_an_unknown_mechanism_is_answered_with_the_known_ones(broker):
    with closing(Wire(broker)) as wire:
        request = sasl.SaslHandshakeRequest(version=1, mechanism="GSSAPI")
        answer = wire.send(request, sasl.SaslHandshakeResponse)()
        assert answer.error_code == 33
        assert answer.mechanisms == ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]
        assert wire.socket.recv(1) == b""


def test_a_consumer_without_sasl_gets_an_authorization_error_and_the_log_the_reason(broker):
    config = Terms(broker).librdkafka() | {"group.id": "billing", "log_level": 0}
    with closing(KafkaConsumer(config)) as consumer:
        consumer.subscribe(["orders"])
        codes = {KafkaError.GROUP_AUTHORIZATION_FAILED, KafkaError.TOPIC_AUTHORIZATION_FAILED}
        assert consumer.poll(PATIENCE_S).error().code() in codes
    wait_for(lambda: "has not logged in with SASL" in broker.log, "the reason in the log")
