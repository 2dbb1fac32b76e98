"""The API's lists, and its routes for namespaces, clients and single messages."""

from contextlib import closing
from urllib.parse import quote

import kafka_client
import pytest
from broker import running, wait_for
from http_client import Http
from mqtt_client import V5, Client

rdkafka = kafka_client.rdkafka

N = "namespaces/default"


@pytest.fixture(scope="module")
def broker():
    with running(2) as broker:
        yield broker


@pytest.fixture(scope="module")
def http(broker):
    return Http(broker)


@pytest.fixture
def space(http, name):
    """The path of a new namespace."""
    http.ok("POST", "namespaces", {"name": name})
    return f"namespaces/{name}"


def test_pages_cover_a_list_once_and_in_order(http, space):
    names = sorted(f"{start} & {it}+é" for start in "ab" for it in range(51))
    queues = [{"name": it, "durable": False} for it in names]
    document = {"version": 1, "namespaces": [{"name": "any", "queues": queues}]}
    assert http.ok("POST", f"{space}/definitions", document)["created"] == len(names)
    for query, sizes in [({}, [100, 2]), ({"limit": 51}, [51, 51]), ({"limit": 1000}, [102])]:
        pages = http.pages(f"{space}/queues", **query)
        assert [len(page) for page in pages] == sizes
        assert [it["name"] for page in pages for it in page] == names
    assert http.pages(f"{space}/queues", after="b")[0][0]["name"] == names[51]


@pytest.mark.parametrize(
    "request_line, query, body, status, mention",
    [
        ("GET queues", {"limit": 0}, None, 422, "1 to 1000"),
        ("GET queues", {"limit": 1001}, None, 422, "1 to 1000"),
        ("GET groups", {"limit": "ten"}, None, 400, "limit"),
        ("GET users", {"limt": 1}, None, 400, "limt"),
        ("GET queues", {"namespace": "other"}, None, 400, "namespace"),
        ("GET drops", {"after": "x"}, None, 422, "after"),
        ("GET explain", {}, None, 400, "topic"),
        ("GET explain", {"topic": "a/#"}, None, 422, "wildcard"),
        ("DELETE retained", {"filter": ""}, None, 422, "empty"),
        ("GET connections/1", {}, None, 404, "no connection"),
        ("GET users/ann", {}, None, 404, "ann"),
        ("GET streams/none/records", {}, None, 404, "none"),
        ("GET streams/none/records", {"count": 0}, None, 422, "count"),
        ("POST users", {}, {"name": "ann", "password": ""}, 422, "password"),
        ("POST users", {}, {"name": "ann", "rules": {"publish": ["a#"]}}, 422, "a#"),
        ("POST users", {}, {"name": "ann", "rules": {"publsh": []}}, 422, "publsh"),
        ("POST publish", {}, {"payload": "x"}, 422, "topic"),
        ("POST publish", {}, {"topic": "a", "queue": "q"}, 422, "either"),
        ("POST publish", {}, {"topic": "a", "payload_base64": "!"}, 422, "Base64"),
        ("POST publish", {}, {"topic": "a", "headers": {"n": 1}}, 422, "headers"),
        ("POST publish", {}, {"queue": "q", "retain": True}, 422, "retained"),
        ("POST publish", {}, {"topic": "$SYS/broker/uptime"}, 403, "only the broker"),
        ("POST definitions", {}, {"version": 2, "namespaces": [{"name": "a"}]}, 422, "version"),
        ("POST definitions", {}, {"version": 1, "namespaces": []}, 422, "exactly one"),
    ],
)
def test_bad_input_is_named(http, request_line, query, body, status, mention):
    method, path = request_line.split()
    answer = http(method, f"{N}/{path}", body, query=query)
    assert answer.status == status and mention in answer.message, answer.body


def test_a_change_to_a_namespace_leaves_what_it_does_not_name(http, space, name):
    first = {"server_names": [f"{name}.example"], "quotas": {"connections": 1, "publish_rate": 2}}
    http.ok("PATCH", space, first)
    changed = http.ok("PATCH", space, {"quotas": {"connections": None, "storage_bytes": 3}})
    quotas = {"connections": None, "publish_rate": 2, "storage_bytes": 3}
    assert changed == {"name": name, "server_names": first["server_names"], "quotas": quotas}
    assert [changed] in http.pages("namespaces", limit=1)
    http.ok("DELETE", space)
    assert http("GET", space).body["error"]["code"] == "unknown_namespace"


def test_a_client_is_shown_disconnected_and_forgotten(broker, http, name):
    client_id, queue = f"{name}/1 é", f"$queue/{name}%2Fq"
    broker.create("queue", f"{name}/q")
    client = Client(broker, V5, client_id, SessionExpiryInterval=60)
    session = f"{N}/sessions/{quote(client_id, safe='')}"
    with closing(client.paho.socket()):
        client.subscribe(f"{name}/#", qos=2)
        client.subscribe(queue)
        shown = http.ok("GET", session)
        subscriptions = {(it["source"], it["qos"]) for it in shown["subscriptions"]}
        assert subscriptions == {(f"{name}/#", 2), (queue, 1)}
        path = f"{N}/connections/{shown['connection']}"
        connection = http.ok("GET", path)
        assert (connection["protocol"], connection["client_id"]) == ("mqtt", client_id)
        assert connection["peer"] == "{}:{}".format(*client.paho.socket().getsockname())
        http.ok("DELETE", path)
        wait_for(lambda: http("GET", path).status == 404, "the connection to close")
    http.ok("POST", f"{N}/publish", {"topic": f"{name}.a"})
    assert {"connection": None, "backlog": 1}.items() <= http.ok("GET", session).items()
    http.ok("DELETE", session)
    assert http("GET", session).status == 404


def test_a_published_message_arrives_with_its_properties(broker, http, name):
    client = Client(broker, V5)
    with closing(client.paho.socket()):
        client.subscribe(f"{name}/a")
        headers = [{"name": "h", "value": "1"}, {"name": "h", "value": "2"}]
        body = {"topic": f"{name}.a", "payload_base64": "AP8=", "headers": headers}
        outcome = http.ok("POST", f"{N}/publish", body | {"content_type": "image/png"})
        (got,) = client.take(1)
    assert (outcome, got.payload, got.qos) == ({"outcome": "routed"}, b"\0\xff", 1)
    assert got.properties.ContentType == "image/png"
    assert got.properties.UserProperty == [("h", "1"), ("h", "2")]


def test_a_publish_tells_its_outcome_and_the_drops_tell_why(http, space):
    http.ok("POST", f"{space}/queues", {"name": "q", "max_length": 1, "overflow": "reject-publish"})
    bodies = [{"queue": "q"}, {"queue": "q", "payload": "full"}, {"topic": "a", "payload": "lost"}]
    outcomes = [http.ok("POST", f"{space}/publish", it)["outcome"] for it in bodies]
    assert outcomes == ["routed", "rejected", "unroutable"]
    pages = http.pages(f"{space}/drops", limit=1)
    drops = sorted((it["reason"], it["preview"]) for (it,) in pages)
    assert drops == [("full", "full"), ("no_route", "lost")]
    counters = http.ok("GET", f"{space}/status")["counters"]
    assert [counters[it] for it in ("published", "rejected_full", "unroutable")] == [3, 1, 1]


def test_retained_messages_are_listed_and_cleared_by_filter(http, space):
    for topic, payload in [("a/1", "x" + "é" * 50), ("a/2", "2"), ("b", "3")]:
        http.ok("POST", f"{space}/publish", {"topic": topic, "payload": payload, "retain": True})
    (first,), (second,) = http.pages(f"{space}/retained", filter="a/+", limit=1)
    assert (first["size"], first["preview"], second["topic"]) == (101, "x" + "é" * 31, "a/2")
    assert http.ok("DELETE", f"{space}/retained", query={"filter": "a.*"}) == {"discarded": 2}
    assert http.ok("DELETE", f"{space}/retained") == {"discarded": 1}


@pytest.mark.parametrize(
    "typed, mqtt, exchange, key, kafka",
    [
        ("a.b", "a/b", "amq.topic", "a.b", "a.b"),
        ("v1.0/a b", "v1.0/a b", "amq.topic", "v1/0.a b", None),
        ("$queue/q", "$queue/q", "", "q", None),
        ("$exchange/x/a/b", "$exchange/x/a/b", "x", "a.b", None),
    ],
)
def test_an_explanation_spells_the_topic_in_each_protocol(http, typed, mqtt, exchange, key, kafka):
    names = http.ok("GET", f"{N}/explain", query={"topic": typed})["names"]
    amqp = {"exchange": exchange, "routing_key": key}
    assert names == {"mqtt": mqtt, "amqp": amqp, "kafka": kafka}


def test_records_are_read_from_an_offset_or_at_the_end(broker, http, rdkafka, name):
    broker.create("stream", name, f"{name}/+", partitions=2)
    values = [f"{it:>1000}" for it in range(700)]
    producer = rdkafka.producer(compression_type="zstd", batch_num_messages=50)
    kafka_client.produce(producer, name, [{"value": it, "partition": 1} for it in values[:300]])
    producer = rdkafka.producer(batch_num_messages=50)
    kafka_client.produce(producer, name, [{"value": it, "partition": 1} for it in values[300:]])
    broker.api("POST", f"{N}/streams/{name}/trim", {"before": 5, "partitions": [1]})

    def read(**query):
        return http.ok("GET", f"{N}/streams/{name}/records", query={"partition": 1} | query)

    for query, offsets in [
        ({}, range(690, 700)),
        ({"offset": 75, "count": 3}, range(75, 78)),
        ({"offset": 0, "count": 1000}, range(5, 700)),
        ({"offset": 900}, []),
    ]:
        found = read(**query)
        assert [(it["offset"], it["payload"]) for it in found["items"]] == [
            (it, values[it]) for it in offsets
        ]
        assert (found["start_offset"], found["end_offset"]) == (5, 700)
    assert read(partition=0)["items"] == []
    http.ok("POST", f"{N}/publish", {"topic": f"{name}/x", "headers": {"x-key": "k"}})
    last = [it for index in (0, 1) for it in read(partition=index, count=1)["items"]]
    assert (f"{name}/x", "k") in [(it["topic"], it["key"]) for it in last]
