"""Exporting and importing definitions."""

import copy

import pytest
from broker import running
from http_client import Http
from secured import ADMIN, User, running_secured

SHOP = {
    "name": "shop",
    "server_names": ["shop.example"],
    "quotas": {"connections": 10},
    "users": [{"name": "ann", "role": "admin", "password": "p", "rules": {"publish": ["a.#"]}}],
    "exchanges": [{"name": "in", "type": "headers", "alternate": "rest"}, {"name": "rest"}],
    "queues": [
        {"name": "work", "filters": ["a/#", "v1\\.0"], "max_priority": 3, "max_length": 5},
        {"name": "later", "durable": False, "dead_letter_exchange": "", "dead_letter_key": "work"},
    ],
    "subscriptions": [{"name": "live", "filters": ["b/+"]}],
    "streams": [{"name": "log", "filters": ["c"], "partitions": 2, "cleanup": "compact"}],
    "bindings": [
        {"kind": "queue", "name": "work", "exchange": "in", "arguments": {"a": 1, "b": None}},
        {"kind": "stream", "name": "log", "exchange": "rest", "key": "k"},
        {"kind": "exchange", "name": "in", "exchange": "amq.topic", "key": "x.*.c++.#"},
        {"kind": "exchange", "name": "amq.fanout", "exchange": "rest", "key": "k"},
    ],
    "replay_log": {"max_bytes": 1 << 20},
}
SHOP_THINGS = 13


@pytest.fixture(scope="module")
def http():
    with running_secured() as broker:
        yield Http(broker)


def apply(http, *namespaces):
    """How many were created, updated and unchanged, and what had a problem."""
    applied = http.ok("POST", "definitions", {"version": 1, "namespaces": namespaces})
    problems = [it["what"] for it in applied["problems"]]
    return applied["created"], applied["updated"], applied["unchanged"], problems


def test_an_export_makes_an_empty_broker_the_same(http):
    assert apply(http, SHOP) == (SHOP_THINGS, 0, 0, [])
    assert apply(http, SHOP) == (0, 0, SHOP_THINGS, [])
    exported = http.ok("GET", "definitions")
    (shop,) = (it for it in exported["namespaces"] if it["name"] == "shop")
    wanted = [{"key": "", "arguments": {}} | it for it in SHOP["bindings"]]
    assert len(shop["bindings"]) == len(wanted) and all(it in shop["bindings"] for it in wanted)

    with running(1) as empty:
        other = Http(empty)
        # An export has no passwords, so its users would lock everybody out.
        *_, problems = apply(other, *exported["namespaces"])
        assert problems[:1] == ['the users in namespace "default"']
        assert other.ok("GET", "session")["is_open"]
        keyed = copy.deepcopy(exported["namespaces"])
        keyed[0]["users"][0]["password"] = ADMIN.password
        assert apply(other, *reversed(keyed))[3] == []
        assert other.ok("GET", "definitions") == exported


def test_an_import_updates_what_differs_goes_on_past_problems_and_deletes_nothing(http, name):
    assert apply(http, SHOP | {"name": name, "server_names": []})[3] == []
    changes = {
        "name": name,
        "users": [{"name": "ann", "password": "another"}],
        "exchanges": [{"name": "rest", "type": "fanout"}],
        "queues": [
            {"name": "later", "durable": True},
            {"name": "work", "filters": ["d"], "max_length": 6},
            {"name": "amq.mine"},
        ],
        "streams": [{"name": "log", "partitions": 3}],
        "bindings": [{"kind": "queue", "name": "none", "exchange": "in"}],
        "replay_log": {"max_bytes": 2 << 20},
    }
    *counts, problems = apply(http, changes, {"name": "not a name"})
    assert counts == [0, 4, 1]
    assert [it.removesuffix(f' in namespace "{name}"') for it in problems] == [
        'exchange "rest"',
        'queue "later"',
        'queue "amq.mine"',
        'the binding "" from exchange "in" to queue "none"',
        'namespace "not a name"',
    ]
    ann = User(name, "ann", "another")
    (now,) = http.ok("GET", f"namespaces/{name}/definitions", user=ann)["namespaces"]
    work = now["queues"][1]
    assert (work["max_length"], work["max_priority"]) == (6, 3)
    assert work["filters"] == ["a/#", "d", "v1\\.0"]
    assert (now["quotas"]["connections"], now["users"][0]["rules"]["publish"]) == (10, ["a.#"])
    assert (now["streams"][0]["partitions"], len(now["subscriptions"])) == (3, 1)
