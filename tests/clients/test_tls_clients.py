"""TLS with each client: server names, client certificates, and a broker that requires it."""

from contextlib import closing
from datetime import UTC, datetime, timedelta

import confluent_kafka
import pika
import pytest
import tenants
from amqp_client import Consumer
from certificates import SERVER_NAME, Authority
from kafka_client import produce, take
from secured import EVERYTHING, running_secured
from senders import SENDERS, Refused, Terms, mosquitto_options, run
from tenants import ready

broker, space = tenants.broker, tenants.space

each_client = pytest.mark.parametrize("client", SENDERS)
each_protocol = pytest.mark.parametrize(
    "client", ["paho-5", "paho-websocket", "pika", "librdkafka"]
)


@pytest.fixture(scope="module")
def named(broker):
    """The namespace that `SERVER_NAME` chooses."""
    return broker.namespace("named", SERVER_NAME)


@pytest.fixture(scope="module")
def strict_broker():
    with running_secured(2, "--require-tls", "--tls-require-client-cert", tls=True) as broker:
        yield broker


def assert_refused(client, terms):
    with pytest.raises(Refused):
        SENDERS[client](terms, "news")


@each_client
def test_a_password_goes_over_tls(broker, space, client):
    user = space.user("ann", **EVERYTHING)
    space.create("queue", "inbox", "news")
    SENDERS[client](Terms.of(broker, user, tls=True), "news")
    assert ready(space, "inbox") == 1


@each_client
def test_the_server_name_chooses_the_namespace(broker, named, name, client):
    user = named.user(name, **EVERYTHING)
    for space in named, broker.default:
        space.create("queue", name, name)
    terms = Terms(broker, user.name, user.password, named.name, SERVER_NAME, tls=True)
    SENDERS[client](terms, name)
    assert (ready(named, name), ready(broker.default, name)) == (1, 0)


@each_protocol
@pytest.mark.usefixtures("named")
def test_a_login_for_another_namespace_than_the_server_names_is_refused(broker, space, client):
    user = space.user("ann", **EVERYTHING)
    assert_refused(client, Terms.of(broker, user, host=SERVER_NAME, tls=True))


@each_client
def test_a_certificate_is_its_user(broker, space, client):
    user = space.user("ann", has_password=False, **EVERYTHING)
    space.create("queue", "inbox", "news")
    certificate = broker.authority.client(user.login)
    SENDERS[client](Terms(broker, vhost=space.name, tls=True, certificate=certificate), "news")
    assert ready(space, "inbox") == 1


@each_protocol
def test_a_certificate_has_only_its_users_rights(broker, space, client):
    user = space.user("ann", has_password=False, publish=["%u"], manage=["*"])
    certificate = broker.authority.client(user.login)
    terms = Terms(broker, vhost=space.name, tls=True, certificate=certificate)
    SENDERS[client](terms, "ann")
    with pytest.raises(Refused, match="0x87|403|TOPIC_AUTHORIZATION_FAILED"):
        SENDERS[client](terms, "bob")


@each_protocol
def test_a_password_counts_ahead_of_a_certificate(broker, space, client):
    user = space.user("ann", **EVERYTHING)
    certificate = broker.authority.client(user.login)
    wrong = user._replace(password="wrong")
    assert_refused(client, Terms.of(broker, wrong, tls=True, certificate=certificate))


@each_protocol
def test_a_certificate_that_is_foreign_expired_or_nobodys_is_refused(
    broker, space, scratch, client
):
    user = space.user("ann", has_password=False, **EVERYTHING)
    space.create("queue", "inbox", "news")
    yesterday = datetime.now(UTC) - timedelta(days=1)
    for certificate in [
        Authority(scratch, "foreign").client(user.login),
        broker.authority.client(user.login, not_after=yesterday),
        broker.authority.client(f"{space.name}:nobody"),
    ]:
        assert_refused(client, Terms(broker, vhost=space.name, tls=True, certificate=certificate))
    assert ready(space, "inbox") == 0


@each_protocol
def test_a_broker_can_require_tls_and_a_certificate(strict_broker, name, client):
    space = strict_broker.namespace(name)
    user = space.user("ann", **EVERYTHING)
    space.create("queue", "inbox", "news")
    assert_refused(client, Terms.of(strict_broker, user))
    assert_refused(client, Terms.of(strict_broker, user, tls=True))
    certificate = strict_broker.authority.client(user.login)
    SENDERS[client](Terms.of(strict_broker, user, tls=True, certificate=certificate), "news")
    assert ready(space, "inbox") == 1


def test_large_messages_cross_tls_in_both_directions(broker, space):
    terms = Terms.of(broker, space.user("ann", **EVERYTHING), tls=True)
    bodies = [bytes([letter]) * 300_000 for letter in b"abcdefgh"]
    space.create("stream", "log", "log")
    produce(confluent_kafka.Producer(terms.librdkafka()), "log", bodies)

    with closing(confluent_kafka.Consumer(terms.librdkafka() | {"group.id": "g"})) as consumer:
        consumer.assign([confluent_kafka.TopicPartition("log", 0, 0)])
        assert [record.value() for record in take(consumer, len(bodies))] == bodies
    with pika.BlockingConnection(terms.pika()) as connection:
        reader = Consumer(connection.channel(), "log", arguments={"x-stream-offset": "first"})
        assert reader.bodies(len(bodies)) == bodies
    reading = ["-q", 1, "-t", "$stream/log/first", "-C", len(bodies)]
    assert run("mosquitto_sub", *mosquitto_options(terms), *reading).encode().split() == bodies
