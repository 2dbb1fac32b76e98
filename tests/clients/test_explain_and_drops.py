"""The answers to "where did my message go?" agree with where messages do go."""

from urllib.parse import urlencode

import mqtt_client
import pytest
from broker import wait_for
from mqtt_client import PERSISTENT, V5
from secured import EVERYTHING, running_secured

mqtt = mqtt_client.mqtt


@pytest.fixture(scope="module")
def broker():
    with running_secured(4) as broker:
        yield broker


@pytest.fixture
def namespace(broker, name):
    return broker.namespace(name)


@pytest.fixture
def connect(namespace, mqtt):
    app = namespace.user("app", **EVERYTHING)

    def connect(client_id="", user=app, **options):
        return mqtt(V5, client_id, user=user.login, password=user.password, **options)

    return connect


def explain(namespace, topic, **publisher):
    return namespace.api("GET", f"explain?{urlencode({'topic': topic, **publisher})}")


def reached(namespace, topic):
    found = explain(namespace, topic)["reached"]
    return {(it["kind"], it["name"]): (it["through"], it["withheld"]) for it in found}


def drop(namespace, reason):
    """The one entry for that reason."""

    def found():
        return [it for it in namespace.api("GET", "drops")["items"] if it["reason"] == reason]

    [entry] = wait_for(found, f"a drop for {reason}")
    return entry


def test_explain_names_all_that_a_topic_reaches_and_the_filter(namespace, connect):
    namespace.create("queue", "work", "orders/#", "+/eu", "other")
    namespace.create("queue", "unrelated", "other")
    namespace.create("stream", "history", "orders/+")
    namespace.create("subscription", "heard", "orders/eu")
    namespace.create("subscription", "unheard", "orders/eu")
    connect("listener").subscribe("$subscription/heard", "$share/pool/orders/#")
    for number in range(6):
        connect(f"device-{number}").subscribe("orders/+", "other")
    away = connect("away", **PERSISTENT)
    away.subscribe("#", qos=0)
    away.disconnect()
    limited = namespace.user("limited", subscribe=["#"], deny_subscribe=["orders/eu"])
    connect("limited", limited).subscribe("#")

    assert reached(namespace, "orders.eu") == {
        ("queue", "work"): (["+/eu", "orders/#"], None),
        ("stream", "history"): (["orders/+"], None),
        ("subscription", "heard"): (["orders/eu"], None),
        ("subscription", "unheard"): (["orders/eu"], "no consumer is connected"),
        ("share", "pool"): (["orders/#"], None),
        ("client", "away"): (["#"], "it is offline, and its subscription keeps nothing"),
        ("client", "limited"): (["#"], "its user may not subscribe to the topic"),
        **{("client", f"device-{number}"): (["orders/+"], None) for number in range(6)},
    }
    assert reached(namespace, "$queue/work") == {("queue", "work"): (["its name"], None)}


def test_explain_follows_exchanges(namespace, connect):
    namespace.api("POST", "exchanges", {"name": "in", "type": "topic", "alternate": "rest"})
    namespace.api("POST", "exchanges", {"name": "rest", "type": "fanout"})
    for queue, exchange, key in [("matched", "in", "a.*"), ("fallback", "rest", "")]:
        namespace.create("queue", queue)
        namespace.api("POST", f"queues/{queue}/bind", {"exchange": exchange, "key": key})

    for topic, queue in [("$exchange/in/a/b", "matched"), ("$exchange/in/z", "fallback")]:
        assert [name for kind, name in reached(namespace, topic) if kind == "queue"] == [queue]
        connect().publish(topic, b"")
        assert namespace.show("queue", queue)["ready"] == 1


def test_explain_says_what_denies_a_publisher(namespace):
    namespace.user("pump", publish=["plant/%c/#", "billing/#"], deny_publish=["plant/+/admin"])
    namespace.user("billing", owns_topics=["billing"])

    def denial(topic):
        return explain(namespace, topic, user="pump", client_id="7")["denial"]

    assert denial("plant/7/flow") is None
    assert denial("plant/8/flow").endswith("no rule allows it")
    assert denial("plant/7/admin").endswith("a rule denies it")
    assert denial("billing/1").endswith("another user owns it")
    assert denial("$SYS/broker/uptime") == "only the broker publishes there"


def test_the_log_of_drops_says_which_message_where_and_why(namespace, connect):
    namespace.create("queue", "brief", "brief", message_ttl_ms=1)
    namespace.create("queue", "tight", "tight", max_length=1)
    client = connect("sender")
    client.publish("nowhere", b"first", b"second")
    client.publish("brief", b"too late")
    client.publish("tight", b"pushed out", b"stays")
    connect(user=namespace.user("nobody")).publish("forbidden", b"not mine")
    connect("small", MaximumPacketSize=100).subscribe("large", qos=0)
    client.publish("large", b"x" * 200)

    def facts(reason):
        entry = drop(namespace, reason)
        return entry["topic"], entry["place"], entry["size"], entry["count"]

    assert facts("no_route") == ("nowhere", "routing", 5, 2)
    assert facts("expired") == ("brief", 'queue "brief"', 8, 1)
    assert facts("full") == ("tight", 'queue "tight"', 10, 1)
    assert facts("denied") == ("forbidden", 'user "nobody"', 8, 1)
    assert facts("too_large") == ("large", 'client "small"', 200, 1)


def test_the_log_of_drops_names_a_slow_consumer(namespace, connect):
    connect("stalled").subscribe("flood", qos=0)
    connect().publish("flood", *[bytes(1024 * 1024)] * 32)
    entry = drop(namespace, "slow_consumer")
    assert (entry["topic"], entry["place"]) == ("flood", 'client "stalled"')
