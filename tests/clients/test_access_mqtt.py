"""What a user's rules allow and deny in MQTT."""

import mqtt_client
import pytest
import tenants
from mqtt_client import PERSISTENT, V5, V31, V311, Client, will
from secured import EVERYTHING, running_secured
from senders import Terms, mosquitto_options, run
from tenants import ready

broker, space, clients = tenants.broker, tenants.space, tenants.clients
version = mqtt_client.version

NOT_AUTHORIZED = 0x87


@pytest.fixture
def root(space, clients):
    """A client that may do everything."""
    return clients.mqtt(space.user("root", **EVERYTHING))


def topics(messages):
    return [message.topic for message in messages]


@pytest.mark.parametrize("qos", [1, 2])
def test_a_denied_publish_gets_0x87_and_goes_nowhere(space, clients, qos):
    space.create("queue", "all", "#")
    client = clients.mqtt(space.user("ann", publish=["a/#"], deny_publish=["a/secret"]))
    for topic in ["b", "a/secret", "$queue/all", "$exchange/amq.fanout"]:
        client.paho.publish(topic, b"no", qos)
    assert client.publish("b", b"no") == NOT_AUTHORIZED
    assert client.publish("a/open", b"yes", qos=qos) == 0
    assert ready(space, "all") == 1


@pytest.mark.parametrize("version", [V31, V311], ids=["3.1", "3.1.1"])
@pytest.mark.parametrize("qos", [1, 2])
def test_before_mqtt_5_a_denied_publish_ends_the_connection(space, clients, version, qos):
    space.create("queue", "all", "#")
    client = clients.mqtt(space.user("ann"), "c", version)
    sent = client.paho.publish("b", b"no", qos)
    client.expect_close(NOT_AUTHORIZED)
    assert not sent.is_published() and ready(space, "all") == 0


def test_a_denied_publish_at_qos_0_is_dropped(space, clients, version):
    space.create("queue", "all", "#")
    client = clients.mqtt(space.user("ann", publish=["a"]), version=version)
    client.publish("b", b"no", qos=0)
    client.publish("a", b"yes")
    assert ready(space, "all") == 1


def test_each_filter_of_a_subscribe_is_judged_apart(space, clients, version):
    user = space.user("ann", subscribe=["a/#"], deny_subscribe=["a/secret/#"])
    denied = ["#", "b", "+/x", "a/secret/x", "$SYS/#", "$exchange/#", "$share/g/b", "$share/g/a/#"]
    codes = clients.mqtt(user, version=version).subscribe("a/+", *denied, "$share/g/a/x")
    assert codes == [1, *[NOT_AUTHORIZED if version == V5 else 0x80] * len(denied), 1]


def test_a_broker_can_keep_the_reason_for_a_denied_subscription_to_its_log():
    with running_secured(2, "--mqtt-conceal-denials") as broker:
        user = broker.default.user("ann", subscribe=["a"])
        client = Client(broker, V5, user=user.name, password=user.password)
        assert client.subscribe("a", "secret") == [1, 0x80]
        assert not hasattr(client.suback, "ReasonString")
        client.disconnect()
        assert "may not subscribe" in broker.log


def test_mosquitto_sub_reports_a_denied_subscription(broker, space):
    options = mosquitto_options(Terms.of(broker, space.user("ann")))
    assert "Subscribed (mid: 1): 128" in run("mosquitto_sub", *options, "-d", "-t", "a")


@pytest.mark.parametrize(
    "rules",
    [
        {"subscribe": ["#"], "deny_subscribe": ["a/secret"]},
        {"subscribe": ["a/open", "end"], "narrow_subscriptions": True},
    ],
    ids=["deny", "narrow"],
)
def test_a_wide_subscription_gets_only_what_is_allowed_retained_or_live(
    space, clients, root, rules
):
    root.publish("a/secret", b"old", retain=True)
    root.publish("a/open", b"old", retain=True)
    client = clients.mqtt(space.user("ann", **rules))
    assert client.subscribe("#") == [1]
    assert topics(client.take(1)) == ["a/open"]
    for topic in ["a/secret", "a/open", "end"]:
        root.publish(topic, topic)
    assert topics(client.take_until(b"end")) == ["a/open"]


def test_a_denied_publish_neither_replaces_nor_removes_a_retained_message(space, clients, root):
    root.publish("state", b"kept", retain=True)
    client = clients.mqtt(space.user("ann"))
    for payload in b"other", b"":
        assert client.publish("state", payload, retain=True) == NOT_AUTHORIZED
    assert [message.payload for message in root.retained("state")] == [b"kept"]


def test_the_user_and_the_client_id_are_each_one_literal_level(space, clients):
    rules = ["users/%u/#", "devices/%c"]
    user = space.user("ann", publish=rules, subscribe=rules)
    client = clients.mqtt(user, "d1")
    assert client.subscribe("users/ann/#", "devices/d1") == [1, 1]
    assert client.subscribe("users/bob/#", "users/+/x", "devices/d2") == [NOT_AUTHORIZED] * 3
    codes = [
        client.publish(it, b"") for it in ["users/ann", "devices/d1", "users/bob", "devices/d2"]
    ]
    assert codes == [0, 0, NOT_AUTHORIZED, NOT_AUTHORIZED]
    for client_id in ["#", "+", "d1/x"]:
        assert clients.mqtt(user, client_id).subscribe(f"devices/{client_id}") == [NOT_AUTHORIZED]


def test_a_will_is_judged_at_connect(space, clients, root, version):
    user = space.user("ann", publish=["status/%u"])
    root.subscribe("status/+")
    refused = clients.mqtt(user, version=version, will=will("status/bob"))
    assert refused.reason.value == NOT_AUTHORIZED
    clients.mqtt(user, version=version, will=will("status/ann")).drop()
    assert topics(root.take(1)) == ["status/ann"]


def test_consuming_needs_its_rule(space, clients):
    for kind in ["queue", "subscription", "stream"]:
        space.create(kind, "ann.in")
        space.create(kind, "bob.in")
    client = clients.mqtt(space.user("ann", consume=["%u.*"], subscribe=["#"]))
    kinds = ["$queue", "$subscription", "$stream"]
    assert client.subscribe(*[f"{kind}/ann.in" for kind in kinds]) == [1, 0, 1]
    for other in ["bob.in", "missing"]:
        assert client.subscribe(*[f"{kind}/{other}" for kind in kinds]) == [NOT_AUTHORIZED] * 3


def test_creating_and_binding_a_queue_needs_manage_and_subscribe(space, clients):
    client = clients.mqtt(space.user("ann", consume=["*"], manage=["mine"], subscribe=["a/#"]))
    assert client.subscribe("$queue/other/a/x", "$queue/mine/b") == [NOT_AUTHORIZED] * 2
    assert space.api("GET", "queues")["items"] == []
    assert client.subscribe("$queue/mine/a/x") == [1]
    assert space.show("queue", "mine")["filters"] == ["a/x"]


def test_what_has_an_owner_is_denied_to_everybody_else(space, clients, root):
    space.create("queue", "jobs", "orders/#")
    owner = clients.mqtt(space.user("shop", owns_topics=["orders"], owns_queues=["jobs"]))
    for other in root, clients.mqtt(space.user("boss", "admin")):
        assert other.publish("orders/new", b"no") == NOT_AUTHORIZED
        assert other.subscribe("$queue/jobs") == [NOT_AUTHORIZED]
    assert owner.publish("orders/new", b"yes") == 0
    assert owner.subscribe("$queue/jobs") == [1]
    assert owner.payloads(1) == [b"yes"]


@pytest.mark.parametrize("clean", [False, True], ids=["resume", "clean-start"])
def test_a_persistent_session_belongs_to_its_user(space, clients, root, version, clean):
    ann, bob = space.user("ann", **EVERYTHING), space.user("bob", **EVERYTHING)
    first = clients.mqtt(ann, "device", **PERSISTENT)
    first.subscribe("news")
    assert clients.mqtt(bob, "device", version, clean=clean).reason.value == NOT_AUTHORIZED
    first.disconnect()
    root.publish("news", b"for ann")
    assert clients.mqtt(bob, "device", version, clean=clean).reason.value == NOT_AUTHORIZED
    assert clients.mqtt(ann, "device", **PERSISTENT).payloads(1) == [b"for ann"]


def test_a_deleted_user_is_disconnected(space, clients):
    client = clients.mqtt(space.user("ann", **EVERYTHING))
    space.api("DELETE", "users/ann")
    client.expect_close(NOT_AUTHORIZED, "rights")
