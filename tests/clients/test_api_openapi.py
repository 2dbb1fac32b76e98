"""The OpenAPI document is valid, and tells the truth about every route."""

import re
from contextlib import closing

import pytest
from http_client import Http, exchange
from mqtt_client import V5, Client
from openapi_spec_validator import validate
from secured import ADMIN, running_secured

METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE"]


@pytest.fixture(scope="module")
def http():
    with running_secured() as broker:
        yield Http(broker)


def test_the_document_is_valid(http):
    validate(http.document)


def test_a_path_takes_exactly_the_methods_that_the_document_gives_it(http):
    for path in http.document["paths"]:
        target = re.sub(r"{\w+}", "x", path)
        taken = {it for it in METHODS if exchange(http.broker, it, target).status not in (404, 405)}
        assert taken == {method.upper() for method in http.document["paths"][path]}, path


def test_every_operation_answers_as_the_document_says(http):
    def call(method, path, body=None, **query):
        return http.ok(method, f"namespaces/tour/{path}".rstrip("/"), body, query=query)

    for path in ["/healthz", "/readyz", "/metrics", "status", "disk", "openapi.json", "session"]:
        http.ok("GET", path)
    http.ok("POST", "session", {"user": ADMIN.name, "password": ADMIN.password})
    http.ok("DELETE", "session")
    http.ok("POST", "backup")
    http.ok("POST", "namespaces", {"name": "tour", "server_names": ["tour.example"]})
    http.ok("GET", "namespaces")
    call("PATCH", "", {"quotas": {"connections": 5}})
    call("POST", "users", {"name": "x", "password": "p", "role": "admin"})
    call("PATCH", "users/x", {"rules": {"publish": ["#"]}})
    call("PUT", "replay-log", {"max_bytes": 1 << 20})
    call("POST", "exchanges", {"name": "x", "type": "headers"})
    for kind in ["queues", "streams", "subscriptions"]:
        call("POST", kind, {"name": "x", "filters": ["a/#"]})
        call("PATCH", f"{kind}/x", {"bind": ["b"]})
    call("PATCH", "queues/x", {"max_length": 9, "overflow": None})
    for kind in ["queues", "streams", "exchanges"]:
        binding = {"exchange": "amq.headers", "arguments": {"text": "a", "n": 1, "void": None}}
        call("POST", f"{kind}/x/unbind", binding)
        call("POST", f"{kind}/x/bind", binding)
    call("POST", "publish", {"topic": "a", "payload": "text", "headers": {"h": "v"}})
    call("POST", "publish", {"topic": "b", "payload_base64": "/w==", "retain": True})
    call("POST", "publish", {"topic": "lost", "payload": "text"})
    assert len(call("POST", "queues/x/peek", {"count": 2})["items"]) == 2
    assert len(call("GET", "streams/x/records")["items"]) == 2
    assert call("GET", "explain", topic="a", user="x", client_id="c")["reached"]
    call("POST", "queues/x/redrive")
    call("POST", "queues/x/purge")
    # A shortage of disk space holds the replay, so that there is one to cancel.
    http.ok("PUT", "disk", {"reserve_bytes": 1 << 62})
    call("POST", "queues/x/replay", {"from": "beginning"})
    call("DELETE", "queues/x/replay")
    http.ok("PUT", "disk", {"reserve_bytes": 0})
    call("POST", "streams/x/offsets", {"at": "1h"})
    call("POST", "groups/x/reset", {"stream": "x", "to": 1})
    call("POST", "streams/x/trim", {"before": "end"})
    call("POST", "definitions", call("GET", "definitions"))
    http.ok("POST", "definitions", http.ok("GET", "definitions"))

    client = Client(http.broker, V5, "x", user="tour:x", password="p", SessionExpiryInterval=60)
    with closing(client.paho.socket()):
        client.subscribe("c/#")
        named = ["users", "queues", "streams", "subscriptions", "exchanges", "groups", "sessions"]
        for path in [*named, "retained", "drops"]:
            assert call("GET", path)["items"], path
        for path in [*(f"{it}/x" for it in named), "", "status", "replay-log", "queues/x/replay"]:
            call("GET", path)
        (connection,) = call("GET", "connections")["items"]
        call("GET", f"connections/{connection['id']}")
        call("DELETE", f"connections/{connection['id']}")
    for path in [*(f"{it}/x" for it in reversed(named)), "retained", "replay-log", ""]:
        call("DELETE", path)

    assert http.succeeded == set(http.operations)
