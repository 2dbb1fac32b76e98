"""How a client of the API proves who it is: passwords, cookies, certificates, and its origin."""

import json
import socket
from contextlib import ExitStack, closing
from http.client import HTTPConnection, HTTPSConnection

import pytest
from broker import HOST, PATIENCE_S
from certificates import SERVER_NAME
from http_client import Http, exchange
from secured import ADMIN, running_secured

APP = "https://app.example"


@pytest.fixture(scope="module")
def http():
    with running_secured(2, "--allow-origin", APP, tls=True) as broker:
        yield Http(broker)


@pytest.fixture
def space(http, name):
    return http.broker.namespace(name)


def log_in(http, user, **how):
    """The options that make a request with the new session's cookie alone."""
    body = {"user": user.name, "password": user.password, "namespace": user.namespace}
    answer = http("POST", "session", body, user=None, **how)
    assert answer.body["user"] == user.name
    cookie = answer.headers["Set-Cookie"].split(";")[0]
    return {"user": None, "headers": {"Cookie": f"theme=dark; {cookie}"}, **how}


def test_an_open_broker_asks_for_no_login_until_it_has_a_user(own_broker):
    http, users = Http(own_broker), "namespaces/default/users"
    session = http.ok("GET", "session", user=None)
    assert (session["is_open"], session["user"], session["role"]) == (True, None, "broker-admin")
    rebound = {"Host": "rebound.example"}
    assert http("GET", "session", headers=rebound).status == 403
    first = {"name": ADMIN.name, "password": ADMIN.password, "role": "broker-admin"}
    http.ok("POST", users, first, user=None)
    assert http("GET", "session", user=None).status == 401
    assert http.ok("GET", "session", headers=rebound)["is_open"] is False


def test_a_wrong_password_an_unknown_user_and_an_unknown_namespace_look_the_same(http, space):
    ann = space.user("ann", "admin")
    space.user("bare", "admin", has_password=False)
    wrong = [ann._replace(password="x"), ann._replace(name="bob"), ann._replace(namespace="none")]
    wrong += [ann._replace(name="bare", password="")]
    answers = [http("GET", f"namespaces/{it.namespace}", user=it) for it in wrong]
    assert {(it.status, it.message) for it in answers} == {(401, answers[0].message)}
    assert answers[0].headers["WWW-Authenticate"].startswith("Basic ")
    scripted = http("GET", "session", user=None, headers={"X-Requested-With": "fetch"})
    assert (scripted.status, scripted.headers["WWW-Authenticate"]) == (401, None)
    for header in ["Basic", "Basic !", "Basic YW5u", "Bearer x", "Basic /zr/"]:
        assert http("GET", "session", headers={"Authorization": header}).status == 401


def test_guesses_are_throttled(http, space):
    ann = space.user("guessed", "admin")
    guesses = (ann._replace(password=f"guess {it}") for it in range(20))
    assert any(http("GET", f"namespaces/{space.name}", user=it).status == 429 for it in guesses)


def test_the_brokers_admin_and_a_tenants_of_the_same_name_do_not_hinder_each_other(http, space):
    own, query = space.user(ADMIN.name, "admin"), {"namespace": space.name}
    for _ in range(15):
        assert http.ok("GET", "session", query=query)["role"] == "broker-admin"
        assert http.ok("GET", "session", query=query, user=own)["role"] == "admin"


def test_a_cookie_is_kept_from_scripts_and_other_sites_and_ends_with_a_logout(http):
    body, tls = {"user": ADMIN.name, "password": ADMIN.password}, http.broker.authority.context()
    for how, secure in [({}, set()), ({"tls": tls}, {"Secure"})]:
        cookie = http("POST", "session", body, user=None, **how).headers["Set-Cookie"]
        usual = {"HttpOnly", "SameSite=Strict", "Path=/", "Max-Age=43200"}
        assert set(cookie.split("; ")[1:]) == usual | secure
    session = log_in(http, ADMIN)
    assert http.ok("GET", "session", **session)["role"] == "broker-admin"
    assert "Max-Age=0" in http("DELETE", "session", **session).headers["Set-Cookie"]
    assert http("GET", "session", **session).status == 401


@pytest.mark.parametrize(
    "change, status",
    [
        (("PATCH", "users/ann", {"password": "another"}), 401),
        (("PATCH", "users/ann", {"password": None}), 401),
        (("PATCH", "users/ann", {"role": "monitor"}), 401),
        (("DELETE", "users/ann"), 401),
        (("DELETE", ""), 401),
        (("PATCH", "users/ann", {"rules": {"publish": ["a"]}}), 200),
    ],
)
def test_a_session_ends_with_its_user_role_or_password(http, space, change, status):
    session = log_in(http, space.user("ann", "admin"))
    assert http("GET", f"namespaces/{space.name}", **session).status == 200
    space.api(*change)
    assert http("GET", f"namespaces/{space.name}", **session).status == status


def test_no_secret_is_in_an_answer_or_in_the_log(http, space):
    secret, users = "918273645546", f"namespaces/{space.name}/users"
    new = {"name": "ann", "password": secret, "role": "admin"}
    document = {"version": 1, "namespaces": [{"name": space.name, "users": [f"ann:{secret}"]}]}
    refused = [
        http("POST", users, new | {"password": int(secret)}),
        http("POST", users, json.dumps(new)),
        http("POST", users, {"name": "ann", "password_hash": secret}),
        http("POST", users, new | {"password_hash": secret}),
        http("POST", users, {"name": "ann", "pasword": secret}),
        http("POST", "session", {"user": "ann", "password": [secret]}),
        http("POST", "definitions", document),
        http("GET", "session", query={"password": secret}),
    ]
    assert [it.status for it in refused] == [422] * 7 + [400]
    assert "password: expected a string" in refused[0].message
    shown = [http.ok("POST", users, new), http.ok("GET", users), http.ok("GET", "definitions")]
    assert shown[0]["has_password"]
    everything = json.dumps([shown, [it.body for it in refused]]) + http.broker.log
    assert secret not in everything and ADMIN.password not in everything


def test_only_an_allowed_origin_is_answered_and_may_read_the_answer(http):
    for origin in ["https://other.example", "null", f"http://{HOST}:1", f"{APP}.evil.example"]:
        for method in ["GET", "OPTIONS"]:
            answer = http(method, "session", headers={"Origin": origin})
            assert (answer.status, answer.headers["Access-Control-Allow-Origin"]) == (403, None)
    asked = http("OPTIONS", "namespaces", user=None, headers={"Origin": APP})
    assert asked.status == 204 and "authorization" in asked.headers["Access-Control-Allow-Headers"]
    for answer in [
        asked,
        *(http("GET", it, headers={"Origin": APP}) for it in ["disk", "no/thing"]),
    ]:
        assert answer.headers["Access-Control-Allow-Origin"] == APP
        assert answer.headers["Access-Control-Allow-Credentials"] == "true"
        assert answer.headers["X-Content-Type-Options"] == "nosniff"
        assert answer.headers["Cache-Control"] == "no-store"
    tls, address = http.broker.authority.context(), http.broker.address
    for scheme, status in [("https", 200), ("http", 403)]:
        own = {"Origin": f"{scheme}://{address}"}
        assert http("GET", "session", headers=own, tls=tls).status == status


def test_a_star_lets_any_origin_in_but_not_with_the_browsers_credentials():
    with running_secured(1, "--allow-origin", "*") as broker:
        broker.default.create("queue", "q")
        headers = {"Origin": APP, "Authorization": ADMIN.authorization}
        peek = "/api/v1/namespaces/default/queues/q/peek"
        answer = exchange(broker, "POST", peek, {}, headers)
        assert (answer.status, answer.headers["Access-Control-Allow-Origin"]) == (200, "*")
        assert "Access-Control-Allow-Credentials" not in answer.headers
        assert exchange(broker, "POST", peek, None, headers).status == 415


def test_a_certificate_names_the_user_unless_a_password_is_given(http, space):
    authority, path = http.broker.authority, f"namespaces/{space.name}"
    space.user("robot", "monitor", has_password=False)
    tls = authority.context(authority.client(f"{space.name}:robot"))
    assert http("GET", path, user=None, tls=tls).status == 200
    assert http("GET", f"{path}/users", user=None, tls=tls).status == 403
    assert http("GET", "namespaces/default", user=None, tls=tls).status == 403
    assert http("GET", f"{path}/users", tls=tls).status == 200
    assert http("GET", path, user=ADMIN._replace(password="wrong"), tls=tls).status == 401
    space.user("anonymous", has_password=False)
    for certificate in [*map(authority.client, ["robot", f"{space.name}:anonymous"]), None]:
        tls = authority.context(certificate)
        assert http("GET", path, user=None, tls=tls).status == 401


def test_a_server_name_confines_even_the_brokers_admin(http, name):
    space = http.broker.namespace(name, SERVER_NAME.upper())
    how = {"tls": http.broker.authority.context(), "host": SERVER_NAME}
    session = http.ok("GET", "session", **how)
    assert (session["namespace"], session["confined_to"], session["role"]) == (name, name, "admin")
    assert [it["name"] for it in http.ok("GET", "namespaces", **how)["items"]] == [name]
    assert [http("GET", it, **how).status for it in ["namespaces/default", "status"]] == [403, 403]
    space.api("DELETE", "")


def test_one_tls_connection_carries_large_bodies_both_ways_and_further_requests(http, space):
    space.create("queue", "q")
    headers = {"Authorization": ADMIN.authorization, "Content-Type": "application/json"}
    payload, tls = "0123456789" * 90_000, http.broker.authority.context()
    with closing(HTTPSConnection(http.broker.address, timeout=PATIENCE_S, context=tls)) as https:

        def post(path, body):
            url = f"/api/v1/namespaces/{space.name}/{path}"
            https.request("POST", url, json.dumps(body), headers)
            return json.load(https.getresponse()), https.sock

        published = [post("publish", {"queue": "q", "payload": payload}) for _ in range(6)]
        peeked, last_socket = post("queues/q/peek", {})
    assert [it["payload"] for it in peeked["items"]] == [payload] * 6
    assert last_socket and published == [({"outcome": "routed"}, last_socket)] * 6


def test_idle_strangers_keep_nobody_out_and_close_no_users_connection(http):
    headers = {"Authorization": ADMIN.authorization}
    with ExitStack() as stack:
        kept = stack.enter_context(closing(HTTPConnection(http.broker.address, timeout=PATIENCE_S)))
        kept.request("GET", "/api/v1/session", headers=headers)
        assert json.load(kept.getresponse())["user"] == ADMIN.name
        strangers = []
        for _ in range(150):
            stranger = socket.create_connection((HOST, http.broker.port), PATIENCE_S)
            stack.enter_context(stranger).sendall(b"GET /healthz HTTP/1.1\r\nHost: a\r\n\r\n")
            assert stranger.recv(4096).startswith(b"HTTP/1.1 200")
            strangers.append(stranger)
        assert strangers[0].recv(4096) == b""
        assert http("GET", "session").status == 200
        kept.request("GET", "/api/v1/session", headers=headers)
        assert kept.getresponse().status == 200
