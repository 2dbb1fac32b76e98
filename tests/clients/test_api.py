"""The HTTP API's answers and refusals for queue settings, exchanges and replay."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

import pytest
from api_client import refusal
from broker import PATIENCE_S, wait_for
from parties import Amqp, Mqtt


@pytest.fixture
def api(own_broker):
    """Calls a path in the default namespace, which has a queue `q` and a stream `s`."""
    own_broker.create("queue", "q", "a")
    own_broker.create("stream", "s", "a")
    return lambda method, path, *body: own_broker.api(method, f"namespaces/default/{path}", *body)


REFUSALS = [
    ("POST queues", {"name": "n", "max_lenght": 1}, 422, "max_lenght"),
    ("POST queues", {"name": "n", "ready": 1}, 422, "ready"),
    ("POST queues", {"name": "n", "max_length": -1}, 422, "max_length"),
    ("POST queues", {"name": "n", "max_priority": 256}, 422, "max_priority"),
    ("POST queues", {"name": "n", "message_ttl_ms": "5s"}, 422, "message_ttl_ms"),
    ("POST queues", {"name": "n", "overflow": "drop-tail"}, 422, "reject-publish"),
    ("POST queues", {"name": "n", "exclusive": True}, 422, "exclusive"),
    ("POST queues", {"name": "n", "grace_ms": 5}, 422, "grace"),
    ("POST queues", {"name": "n", "topic_endpoint": True, "filters": ["a", "b"]}, 422, "filter"),
    ("POST queues", {"name": "amq.n"}, 403, "reserved"),
    ("POST streams", {"name": "n", "max_length": 1}, 422, "max_length"),
    ("POST subscriptions", {"name": "n", "durable": True}, 422, "durable"),
    ("POST exchanges", {"name": "amq.n"}, 403, "reserved"),
    ("POST exchanges", {"name": "n", "type": "x-random"}, 422, "fanout"),
    ("POST exchanges", {"name": "n", "max_length": 1}, 422, "max_length"),
    ("DELETE exchanges/amq.topic", None, 403, "amq.topic"),
    ("PATCH exchanges/amq.topic", {}, 405, "PATCH"),
    ("PATCH streams/s", {"partitions": 0}, 422, "partitions"),
    ("PATCH queues/q", {"bind": ["b"], "durable": False}, 422, "durable"),
    ("PATCH queues/q", {"bind": ["b"], "dead_letter_key": "k"}, 422, "exchange"),
    ("PATCH queues/q", {"bind": ["b#"], "max_length": 1}, 422, "b#"),
    ("PATCH queues/n", {"max_length": 1}, 404, '"n"'),
    ("POST queues/q/bind", {"exchange": "n"}, 404, '"n"'),
    ("POST queues/q/bind", {"exchange": ""}, 403, "default exchange"),
    ("POST queues/q/bind", {"exchange": "amq.direct", "key": "k" * 256}, 422, "255"),
    ("POST queues/q/bind", {"exchange": "amq.match", "arguments": {"n": 0.5}}, 422, '"n"'),
    ("POST queues/q/bind", {"exchange": "amq.match", "arguments": {"x-match": 1}}, 422, "any"),
    ("POST subscriptions/s/bind", {"exchange": "amq.direct"}, 404, "nothing at"),
    ("POST queues/n/purge", None, 404, '"n"'),
    ("POST queues/q/peek", {"count": 1001}, 422, "1000"),
    ("POST queues/q/peek", {"offset": 1}, 422, "offset"),
    ("POST queues/q/redrive", {"count": 0}, 422, "count"),
    ("POST queues/q/redrive", {"to": "n"}, 404, '"n"'),
    ("GET queues/q/replay", None, 404, "no replay"),
    ("POST queues/q/replay", {}, 422, "from"),
    ("POST queues/q/replay", {"from": "2026-13-01"}, 422, "not a time"),
    ("POST queues/q/replay", {"from": "beginning"}, 404, "replay log"),
    ("GET replay-log", None, 404, "replay log"),
    ("PUT replay-log", {"max_bytes": 1}, 422, "replay log"),
]


def test_a_refusal_names_its_cause_and_changes_nothing(api):
    def everything():
        return [api("GET", kind) for kind in ("queues", "streams", "subscriptions", "exchanges")]

    before = everything()
    for request, body, status, words in REFUSALS:
        found, message = refusal(api, *request.split(), body)
        assert found == status and words in message, (request, body, found, message)
    assert everything() == before


def test_an_update_changes_only_what_it_names_and_null_clears(api):
    before = api("GET", "queues/q")
    changes = {"max_length": 0, "overflow": "reject-publish", "dead_letter_exchange": ""}
    assert api("PATCH", "queues/q", changes | {"durable": True}) == before | changes
    assert api("PATCH", "queues/q", {}) == before | changes
    assert api("PATCH", "queues/q", dict.fromkeys(changes)) == before


def test_updates_at_the_same_time_all_take_effect(api):
    fields = ["max_length", "max_bytes", "delivery_limit", "message_ttl_ms", "ack_timeout_ms"]
    with ThreadPoolExecutor(len(fields)) as pool:
        list(pool.map(lambda field: api("PATCH", "queues/q", {field: 7}), fields))
    assert dict.fromkeys(fields, 7).items() <= api("GET", "queues/q").items()


def test_a_binding_from_amqp_is_shown_so_that_it_can_be_sent_back(own_broker, api):
    arguments = {"x-match": "any", "text": "a", "n": 5, "flag": True, "void": None, "list": [1]}
    with Amqp(own_broker) as amqp:
        amqp.channel.queue_bind("q", "amq.headers", "", arguments)
    (binding,) = api("GET", "queues/q")["bindings"]
    assert binding["arguments"] | {"list": [1]} == arguments
    assert api("POST", "queues/q/unbind", binding)["bindings"] == []


def test_a_replay_is_started_and_asked_after(own_broker, api):
    assert api("PUT", "replay-log", {"max_bytes": 1 << 20})["end_offset"] == 0
    with Mqtt(own_broker) as mqtt:
        mqtt.publish("a", b"1", b"2")
        mqtt.publish("b", b"unmatched")
    log = api("PUT", "replay-log", {"max_bytes": 2 << 20})
    assert (log["max_bytes"], log["end_offset"]) == (2 << 20, 3)
    assert api("POST", "queues/q/purge") == {"discarded": 2}

    assert api("POST", "queues/q/replay", {"from": "1h"})["total"] == 3
    done = {"state": "done", "scanned": 3, "total": 3, "resent": 2, "error": None}
    wait_for(lambda: api("GET", "queues/q/replay") == done, "the replay to end")
    assert {"ready": 2, "replay": done}.items() <= api("GET", "queues/q").items()
    api("DELETE", "replay-log")
    assert refusal(api, "GET", "replay-log")[0] == 404


def test_a_peek_or_a_redrive_needs_no_body_but_a_form_is_refused(own_broker, api):
    def post(action, headers, body=None):
        with closing(HTTPConnection(own_broker.address, timeout=PATIENCE_S)) as http:
            http.request("POST", f"/api/v1/namespaces/default/queues/q/{action}", body, headers)
            return http.getresponse().status

    for action, answer in [("peek", {"items": []}), ("redrive", {"moved": 0, "kept": 0})]:
        assert api("POST", f"queues/q/{action}") == answer
        assert post(action, {}) == 200
        assert post(action, {}, "{}") == 415
        assert post(action, {"Origin": "null"}) == 403
        for form in ["application/x-www-form-urlencoded", "multipart/form-data", "text/plain"]:
            assert post(action, {"Content-Type": form}) == 415
