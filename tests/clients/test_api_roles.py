"""What each role may ask of the API, and that a tenant learns nothing of the others."""

import json
import re

import pytest
from http_client import Http
from secured import running_secured

N = "/api/v1/namespaces/{namespace}"
ROLES = ["client", "monitor", "admin", "broker-monitor", "broker-admin"]
WITHOUT_LOGIN = {
    ("GET", "/healthz"),
    ("GET", "/readyz"),
    ("POST", "/api/v1/session"),
    ("DELETE", "/api/v1/session"),
}


def roles_for(method, path):
    """The manual's table of roles, stated apart from the broker's."""
    reads = method == "GET" or path.endswith("/offsets")
    if path in ("/api/v1/session", "/api/v1/openapi.json"):
        return ROLES
    if path in ("/api/v1/status", "/api/v1/disk", "/api/v1/backup"):
        return ROLES[3:] if reads else ["broker-admin"]
    if path in ("/api/v1/namespaces", N) and not reads:
        return ["broker-admin"]
    if reads and not re.search("/(users|definitions|records)", path):
        return ROLES[1:]
    return ["admin", "broker-admin"]


@pytest.fixture(scope="module")
def http():
    with running_secured() as broker:
        yield Http(broker)


@pytest.fixture(scope="module")
def shop(http):
    return http.broker.namespace("shop")


@pytest.fixture(scope="module")
def users(http, shop):
    home = {role: http.broker.default if role.startswith("broker") else shop for role in ROLES}
    return {role: home[role].user(f"the-{role}", role) for role in ROLES}


def guarded(http, namespace):
    """Each operation that needs a login, with its path in `namespace`."""
    for method, path in sorted(set(http.operations) - WITHOUT_LOGIN):
        yield method, path, re.sub(r"{\w+}", "x", path.replace("{namespace}", namespace))


@pytest.mark.parametrize("role", ROLES)
def test_a_role_gets_past_exactly_its_routes(http, users, role):
    for method, path, target in guarded(http, "shop"):
        # The unknown parameter is refused after the role, and before anything is done.
        query = {"unknown": 1} | ({} if N in path else {"namespace": "shop"})
        answer = http(method, target, user=users[role], query=query)
        expected = (400, "unknown") if role in roles_for(method, path) else (403, "role")
        assert (answer.status, expected[1] in answer.message) == (expected[0], True), (method, path)
        assert http.operations[method, path]["x-roles"] == roles_for(method, path)


def test_nothing_but_the_probes_and_the_login_is_served_without_one(http):
    for method, path, target in guarded(http, "default"):
        assert http(method, target, user=None).status == 401, (method, path)
    assert {key for key, it in http.operations.items() if it.get("security") == []} == WITHOUT_LOGIN


def test_another_namespace_is_refused_alike_whether_or_not_it_exists(http, users):
    http.broker.namespace("rival")
    admin = users["admin"]
    login = http("POST", "session", {"user": admin.login, "password": admin.password}, user=None)
    cookie = {"user": None, "headers": {"Cookie": login.headers["Set-Cookie"].split(";")[0]}}
    for (method, path, there), (*_, nowhere) in zip(
        guarded(http, "rival"), guarded(http, "nowhere"), strict=True
    ):
        if N in path:
            answers = [http(method, it, **cookie) for it in (there, nowhere)]
            assert [it.status for it in answers] == [403, 403], (method, path)
            assert answers[0].body == answers[1].body

    def alike(ask):
        there, nowhere = (json.dumps(ask(it)[::2]).replace(it, "") for it in ("rival", "nowhere"))
        assert there == nowhere
        return json.loads(there)

    assert alike(lambda it: http("GET", f"namespaces/{it}/queues", user=admin))[0] == 401
    assert alike(lambda it: http("GET", "/metrics", query={"namespace": it}, **cookie))[0] == 403
    _, applied = alike(
        lambda it: http(
            "POST", "definitions", {"version": 1, "namespaces": [{"name": it}]}, **cookie
        )
    )
    assert len(applied["problems"]) == 1 and applied["created"] == 0
    for path in ["namespaces", "definitions", "/metrics"]:
        shown = json.dumps(http.ok("GET", path, **cookie))
        assert "shop" in shown and "rival" not in shown and '"default' not in shown, path


def test_a_monitor_sees_no_content(http, shop, users):
    shop.api("POST", "publish", {"topic": "kept", "payload": "private", "retain": True})
    shop.api("POST", "publish", {"topic": "lost", "payload": "private"})
    for path in ["retained", "drops"]:
        for role, preview in [("admin", "private"), ("monitor", None), ("broker-monitor", None)]:
            items = http.ok("GET", f"namespaces/shop/{path}", user=users[role])["items"]
            assert {it["preview"] for it in items} == {preview}


def test_only_an_admin_may_try_a_users_rules(http, users):
    query = {"topic": "a", "user": users["client"].name}
    assert http.ok("GET", "namespaces/shop/explain", query=query, user=users["admin"])["denial"]
    assert http("GET", "namespaces/shop/explain", query=query, user=users["monitor"]).status == 403


def test_an_admin_of_the_default_namespace_cannot_become_the_brokers(http, users):
    local, target = http.broker.default.user("local", "admin"), users["broker-monitor"]
    for method, path, body in [
        ("POST", "users", {"name": "new", "role": "broker-admin"}),
        ("PATCH", "users/local", {"role": "broker-monitor"}),
        ("PATCH", f"users/{target.name}", {"password": "mine now"}),
        ("PATCH", f"users/{target.name}", {"role": "client"}),
        ("DELETE", f"users/{target.name}", None),
    ]:
        assert http(method, f"namespaces/default/{path}", body, user=local).status == 403, path
    takeovers = [
        {"name": "new", "role": "broker-admin"},
        {"name": "local", "role": "broker-admin"},
        {"name": "admin", "password": "mine now"},
        {"name": target.name, "password": target.password},
    ]
    default = {"name": "default", "quotas": {"connections": 1}, "users": takeovers}
    applied = http.ok("POST", "definitions", {"version": 1, "namespaces": [default]}, user=local)
    assert (len(applied["problems"]), applied["updated"], applied["unchanged"]) == (5, 0, 0)
    assert http.ok("GET", "session", user=target)["role"] == "broker-monitor"


def test_an_admin_does_not_get_around_an_owner(http, shop, users):
    owner = shop.user("owner", "admin", owns_queues=["private"], owns_topics=["payments"])
    shop.create("queue", "private")
    requests = [
        ("POST", "publish", {"topic": "payments/made"}),
        ("POST", "queues/private/peek", None),
        ("POST", "queues/private/purge", None),
        ("POST", "queues/private/redrive", None),
        ("PATCH", "queues/private", {"dead_letter_exchange": "amq.fanout"}),
    ]
    assert http("POST", "namespaces/shop/queues/private/peek").status == 200
    for method, path, body in requests:
        answer = http(method, f"namespaces/shop/{path}", body, user=users["admin"])
        assert answer.status == 403 and re.search("belongs to|owns", answer.message), path
        http.ok(method, f"namespaces/shop/{path}", body, user=owner)
