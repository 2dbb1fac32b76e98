"""Right and wrong logins, with each client and in each mechanism that it has."""

import re
from functools import partial

import pytest
import tenants
from broker import running, wait_for
from secured import EVERYTHING, running_secured
from senders import SENDERS, Refused, Terms
from tenants import ready

broker, space, clients = tenants.broker, tenants.space, tenants.clients

WITH_SCRAM = {
    f"{client}-{mechanism}": partial(SENDERS[client], mechanism=mechanism)
    for client in ["librdkafka", "kcat", "kafka-python", "aiokafka"]
    for mechanism in ["SCRAM-SHA-256", "SCRAM-SHA-512"]
}
LOGINS = SENDERS | WITH_SCRAM
# kafka-python is left out: whatever a broker says, it tries again until its timeout.
BAD_LOGIN = {
    "paho": "Bad user name or password",
    "mosquitto": "bad user name or password",
    "pika": "(403)",
    "py-amqp": "AccessRefused",
    "librdkafka": "_AUTHENTICATION",
    "kcat": "SASL authentication error",
    "aiokafka": "KafkaConnectionError",
}
ONE_OF_EACH = ["paho-5", "pika", "librdkafka"]


def refusal(send, terms):
    with pytest.raises(Refused) as caught:
        send(terms, "news")
    return re.sub(r"after \d+ms", "", str(caught.value))


@pytest.mark.parametrize("client", LOGINS)
def test_the_right_password_gets_in(broker, space, client):
    user = space.user("ann", **EVERYTHING)
    space.create("queue", "inbox", "news")
    LOGINS[client](Terms.of(broker, user), "news")
    assert ready(space, "inbox") == 1
    assert user.password not in broker.log


@pytest.mark.parametrize(
    ("client", "words"),
    [(it, words) for it in LOGINS for start, words in BAD_LOGIN.items() if it.startswith(start)],
)
def test_a_wrong_password_is_refused_in_the_clients_own_terms(broker, space, client, words):
    user = space.user("ann", **EVERYTHING)._replace(password="hunter2")
    space.create("queue", "inbox", "news")
    assert words in refusal(LOGINS[client], Terms.of(broker, user))
    assert ready(space, "inbox") == 0
    assert user.password not in broker.log


@pytest.mark.parametrize("client", [*ONE_OF_EACH, "librdkafka-SCRAM-SHA-256"])
def test_a_wrong_user_namespace_or_password_cannot_be_told_apart(broker, space, client):
    send, user = LOGINS[client], space.user("ann", **EVERYTHING)
    wrong = [user._replace(**{part: "other"}) for part in user._fields]
    assert len({refusal(send, Terms.of(broker, each)) for each in wrong}) == 1


@pytest.mark.parametrize("client", [*ONE_OF_EACH, "librdkafka-SCRAM-SHA-512"])
def test_names_and_passwords_are_any_text(broker, space, client):
    user = space.user("Zoë,=2C x", **EVERYTHING)._replace(password="pä:ß, =wört")
    space.api("PATCH", "users/Zo%C3%AB%2C%3D2C%20x", {"password": user.password})
    space.create("queue", "inbox", "news")
    LOGINS[client](Terms.of(broker, user), "news")
    assert ready(space, "inbox") == 1


@pytest.mark.parametrize("client", ONE_OF_EACH)
def test_a_user_of_the_default_namespace_needs_no_prefix(broker, name, client):
    user = broker.default.user(name, **EVERYTHING)
    broker.default.create("queue", name, name)
    SENDERS[client](Terms(broker, user.name, user.password), name)
    assert ready(broker.default, name) == 1


@pytest.mark.parametrize(
    ("client", "words"),
    [
        ("paho-3.1.1", "Not authorized"),
        ("paho-5", "Not authorized: a login is required"),
        ("pika", "(403)"),
        ("librdkafka", "TOPIC_AUTHORIZATION_FAILED"),
        ("kcat", "Topic authorization failed"),
        ("kafka-python", "AuthorizationFailed"),
        ("aiokafka", "AuthorizationFailed"),
    ],
)
def test_a_client_with_no_login_is_told_so(broker, client, words):
    assert words in refusal(SENDERS[client], Terms(broker))


@pytest.mark.parametrize(
    ("client", "words"),
    [
        ("paho-3.1.1", "Server unavailable"),
        ("paho-5", "Quota exceeded"),
        ("pika", "(530)"),
        ("librdkafka", "quota"),
    ],
)
def test_a_login_over_the_connection_quota_is_refused(broker, clients, name, client, words):
    user = broker.namespace(name, connections=1).user("ann", **EVERYTHING)
    assert clients.mqtt(user).reason.value == 0
    assert words in refusal(SENDERS[client], Terms.of(broker, user))


def test_clients_with_no_login_are_the_anonymous_user_where_that_is_allowed():
    with running_secured(2, "--allow-anonymous") as broker:
        broker.default.user("anonymous", has_password=False, publish=["news"], manage=["*"])
        broker.default.create("queue", "inbox", "#")
        for client in ONE_OF_EACH:
            SENDERS[client](Terms(broker), "news")
            with pytest.raises(Refused, match="0x87|403|TOPIC_AUTHORIZATION_FAILED"):
                SENDERS[client](Terms(broker), "other")
            refusal(SENDERS[client], Terms(broker, "admin", "wrong"))
        assert ready(broker.default, "inbox") == len(ONE_OF_EACH)


def test_an_open_broker_takes_any_password_but_cannot_do_scram():
    with running(2) as broker:
        broker.create("queue", "inbox", "news")
        for send in SENDERS.values():
            send(Terms(broker, "any", "thing"), "news")
        assert broker.show("queue", "inbox")["ready"] == len(SENDERS)
        scram = WITH_SCRAM["librdkafka-SCRAM-SHA-256"]
        assert "SCRAM needs a user" in refusal(scram, Terms(broker, "any", "thing"))
        wait_for(lambda: "SCRAM needs a user" in broker.log, "the reason in the log")
