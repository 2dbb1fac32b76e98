"""What becomes of live clients and stored sessions when users and namespaces change."""

import json
from contextlib import closing, suppress
from http.client import HTTPSConnection
from urllib.error import HTTPError

import mqtt_client
import pika
import pytest
from amqp_client import Consumer, bound, refused, until
from broker import HOST, running, wait_for
from mqtt_client import PERSISTENT, V5, Client, will
from pika.exceptions import AMQPConnectionError, ConnectionClosedByBroker
from secured import ADMIN, EVERYTHING, Namespace, SecuredBroker, running_secured

mqtt = mqtt_client.mqtt

NOT_AUTHORIZED = 0x87


@pytest.fixture(scope="module")
def broker():
    with running_secured(4) as broker:
        yield broker


@pytest.fixture
def namespace(broker, name):
    return broker.namespace(name)


@pytest.fixture
def amqp(broker):
    connections = []

    def connect(user):
        credentials = pika.PlainCredentials(user.name, user.password)
        parameters = pika.ConnectionParameters(HOST, broker.port, user.namespace, credentials)
        connections.append(pika.BlockingConnection(parameters))
        return connections[-1].channel()

    yield connect
    for connection in connections:
        with suppress(AMQPConnectionError):
            connection.close()


def login(user):
    return {"user": user.login, "password": user.password}


def set_rules(namespace, user, **rules):
    namespace.api("PATCH", f"users/{user.name}", {"rules": rules})


def expect_close(channel):
    with pytest.raises(ConnectionClosedByBroker, match="rights"):
        until(channel.connection, lambda: False, "the end")


def test_a_removed_user_is_disconnected_and_leaves_no_will_or_session(namespace, mqtt, amqp):
    ann, bob = (namespace.user(name, **EVERYTHING) for name in ("ann", "bob"))
    device = mqtt(V5, "device", will=will("wills"), **PERSISTENT, **login(ann))
    channel, watcher = amqp(ann), mqtt(V5, **login(bob))
    watcher.subscribe("wills")

    namespace.api("DELETE", "users/ann")
    device.expect_close(NOT_AUTHORIZED)
    expect_close(channel)
    successor = mqtt(V5, "device", **PERSISTENT, **login(bob))
    assert (successor.reason.value, successor.resumed) == (0, False)
    successor.publish("wills", b"end")
    assert watcher.take_until(b"end") == []


def test_rules_for_publishing_hold_from_the_next_message(namespace, mqtt):
    ann = namespace.user("ann", publish=["a"])
    client = mqtt(V5, **login(ann))
    assert [client.publish(topic, b"") for topic in "ab"] == [0x10, NOT_AUTHORIZED]
    set_rules(namespace, ann, publish=["b"])
    assert [client.publish(topic, b"") for topic in "ab"] == [NOT_AUTHORIZED, 0x10]
    namespace.user("owner", owns_topics=["b"])
    assert client.publish("b", b"") == NOT_AUTHORIZED


def test_only_those_who_use_a_lost_right_are_disconnected(namespace, mqtt, amqp):
    namespace.create("queue", "work")
    ann = namespace.user("ann", **EVERYTHING)
    losing, keeping = mqtt(V5, **login(ann)), mqtt(V5, **login(ann))
    losing.subscribe("a/#")
    keeping.subscribe("b/#")
    worker, listener, idle = amqp(ann), amqp(ann), amqp(ann)
    Consumer(worker, "work")
    bound(listener, "amq.topic", "a.#")
    kept = Consumer(idle, bound(idle, "amq.topic", "b.#"))

    set_rules(namespace, ann, publish=["#"], subscribe=["b/#"])
    losing.expect_close(NOT_AUTHORIZED)
    expect_close(worker)
    expect_close(listener)
    keeping.publish("b/1", b"kept")
    assert keeping.payloads(1) == kept.bodies(1) == [b"kept"]


def test_a_new_owner_ends_the_other_consumers_of_its_queue(namespace, amqp):
    namespace.create("queue", "work")
    worker = amqp(namespace.user("ann", consume=["work"]))
    Consumer(worker, "work")
    namespace.user("owner", owns_queues=["work"])
    expect_close(worker)


def test_a_new_exception_screens_a_live_subscription(namespace, mqtt):
    ann = namespace.user("ann", publish=["#"], subscribe=["#"])
    client = mqtt(V5, **login(ann))
    client.subscribe("#")
    set_rules(namespace, ann, publish=["#"], subscribe=["#"], deny_subscribe=["secret/#"])
    client.publish("secret/1", b"0", qos=0)
    client.publish("secret/1", b"1")
    client.publish("open", b"end")
    assert client.take_until(b"end") == []


def test_a_new_password_leaves_connections_alone(namespace, mqtt):
    ann = namespace.user("ann", publish=["#"])
    client = mqtt(V5, **login(ann))
    namespace.api("PATCH", "users/ann", {"password": "another"})
    assert client.publish("a", b"") == 0x10
    assert mqtt(V5, **login(ann)).reason.value == 0x86


def test_a_backlog_is_judged_by_the_rules_of_today_also_after_a_crash():
    with running_secured(2) as broker:
        team = broker.namespace("team")
        ann = team.user("ann", publish=["#"], subscribe=["#"])
        device = Client(broker, V5, "device", **PERSISTENT, **login(ann))
        device.subscribe("a", "b")
        device.disconnect()
        for topic in "ab":
            team.api("POST", "publish", {"topic": topic, "payload": topic})
        set_rules(team, ann, subscribe=["b"])
        broker.restart(3)

        team.api("POST", "publish", {"topic": "a", "payload": "later"})
        team.api("POST", "publish", {"topic": "b", "payload": "end"})
        stranger = Client(broker, V5, "device", **login(team.user("bob")))
        assert stranger.reason.value == NOT_AUTHORIZED
        device = Client(broker, V5, "device", **PERSISTENT, **login(ann))
        assert [message.payload for message in device.take_until(b"end")] == [b"b"]


def test_the_first_user_closes_open_connections_and_keeps_their_sessions():
    with running(2) as broker:
        device = Client(broker, V5, "device", **PERSISTENT)
        device.subscribe("a")
        body = {"name": ADMIN.name, "role": "broker-admin", "password": ADMIN.password}
        broker.api("POST", "namespaces/default/users", body)
        device.expect_close(NOT_AUTHORIZED)
        assert Client(broker, V5).reason.value == NOT_AUTHORIZED

        Client(broker, V5, **login(ADMIN)).publish("a", b"kept")
        assert Client(broker, V5, "device", **PERSISTENT, **login(ADMIN)).payloads(1) == [b"kept"]
        SecuredBroker.api(broker, "DELETE", "namespaces/default/users/admin")
        broker.restart(2)
        assert Client(broker, V5).reason.value == NOT_AUTHORIZED


@pytest.mark.parametrize("restarts", [False, True], ids=["running", "restarted"])
def test_a_namespace_of_the_same_name_inherits_nothing(restarts):
    with running_secured(4) as broker:
        team = broker.namespace("team", "team.example", connections=9)
        team.create("queue", "work", "#")
        team.create("stream", "history", "#")
        device = Client(broker, V5, "device", **PERSISTENT, **login(team.user("ann", "admin")))
        device.subscribe("#", "$share/group/#")
        device.publish("state", b"old", retain=True)

        team.api("DELETE", "")
        device.expect_close(NOT_AUTHORIZED)
        if restarts:
            broker.restart(2)
        with pytest.raises(HTTPError, match="404"):
            Namespace(broker, "team").api("GET", "queues")
        wait_for(lambda: broker.counter("sessions") + broker.counter("retained") == 0, "the end")

        team = broker.namespace("team", "team.example")
        for collection in ("queues", "streams", "users", "sessions", "retained", "drops"):
            assert team.api("GET", collection)["items"] == []
        device = Client(broker, V5, "device", **PERSISTENT, **login(team.user("ann", "admin")))
        assert (device.resumed, device.retained("#")) == (False, [])


def test_a_namespace_is_deleted_under_temporary_queues(broker, namespace, amqp):
    ann = namespace.user("ann", **EVERYTHING)
    channels = [amqp(ann) for _ in range(4)]
    for channel in channels:
        Consumer(channel, bound(channel, "amq.topic", "#"))
        Consumer(channel, channel.queue_declare("", auto_delete=True).method.queue)
    namespace.api("DELETE", "")
    for channel in channels:
        expect_close(channel)
    assert namespace.name not in {it["name"] for it in broker.api("GET", "namespaces")["items"]}


def test_a_queue_that_needs_no_rule_does_not_outlast_the_rights_behind_it(namespace, amqp):
    ann = namespace.user("ann", publish=["pay/#"], subscribe=["secret/#"])
    channel = amqp(ann)
    tap = channel.queue_declare("", auto_delete=True).method.queue
    channel.queue_bind(tap, "amq.topic", "secret.#")
    plain = channel.queue_declare("", auto_delete=True).method.queue
    set_rules(namespace, ann, publish=["pay/#"])
    assert [it["name"] for it in namespace.api("GET", "queues")["items"]] == [plain]

    dead_letters = {"x-dead-letter-exchange": "amq.topic", "x-dead-letter-routing-key": "pay.go"}
    channel.queue_declare("", exclusive=True, arguments=dead_letters)
    namespace.user("bank", owns_topics=["pay"])
    expect_close(channel)
    with refused(403, "manage"):
        amqp(ann).queue_declare("")
    namespace.api("DELETE", "users/ann")
    assert namespace.api("GET", "queues")["items"] == []


def test_no_detour_leads_into_an_owned_topic(namespace, mqtt, amqp):
    namespace.user("bank", owns_topics=["pay"])
    namespace.create("stream", "pay.go")
    namespace.api("POST", "exchanges", {"name": "side", "type": "topic"})
    namespace.api("POST", "exchanges/amq.topic/bind", {"exchange": "side", "key": "#"})
    ann = namespace.user("ann", **EVERYTHING)
    client = mqtt(V5, **login(ann))
    for topic in ("pay/go", "$exchange/side/pay/go", "$queue/pay.go", "$queue/%70ay.go"):
        assert client.publish(topic, b"") == NOT_AUTHORIZED

    def declare(**key):
        amqp(ann).queue_declare("q", arguments={"x-dead-letter-exchange": "side", **key})

    for key in ({}, {"x-dead-letter-routing-key": "pay.go"}):
        with refused(403):
            declare(**key)
    declare(**{"x-dead-letter-routing-key": "elsewhere"})


def test_a_certificate_is_one_user_of_one_namespace():
    with running_secured(tls=True) as broker:
        team = broker.namespace("team")
        team.user("admin", has_password=False)
        for namespace in (broker.default, team):
            namespace.user("ann", "admin")

        def session(common_name, query=""):
            tls = broker.authority.context(broker.authority.client(common_name))
            with closing(HTTPSConnection(HOST, broker.port, context=tls)) as connection:
                connection.request("GET", f"/api/v1/session{query}")
                return json.load(connection.getresponse()).get("namespace")

        def connack(common_name, user):
            tls = broker.authority.context(broker.authority.client(common_name))
            return Client(broker, V5, tls=tls, user=user).reason.value

        assert [connack("ann", None), connack("ann", "team:")] == [0, 0x86]
        assert session("ann", "?namespace=team") == "default"
        assert session("team:admin") == "team"
        team.api("DELETE", "users/admin")
        assert (session("team:admin"), connack("team:admin", None)) == (None, 0x86)
