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


def test_many_users_and_bindings_are_each_counted_once_and_all_exported(http, name):
    # More than a shard is asked about at a time. A plain binding from `amq.topic` is a filter.
    users = [{"name": f"user-{number:03}"} for number in range(510)]
    bindings = [
        {"kind": "queue", "name": queue, "exchange": exchange, "key": key}
        for key in "abca"
        for exchange in ("amq.direct", "amq.topic")
        for queue in ("one", "two")
    ]
    queues = [{"name": "one"}, {"name": "two"}]
    many = {"name": name, "users": users, "queues": queues, "bindings": bindings}
    assert apply(http, many) == (1 + 510 + 2 + 12, 0, 4, [])
    assert apply(http, many) == (0, 0, 1 + 510 + 2 + 16, [])
    (exported,) = http.ok("GET", f"namespaces/{name}/definitions")["namespaces"]
    assert [it["name"] for it in exported["users"]] == [it["name"] for it in users]
    pages = http.pages(f"namespaces/{name}/users", limit=255)
    assert [[it["name"] for it in page] for page in pages] == [
        [it["name"] for it in half] for half in (users[:255], users[255:])
    ]
