"""Each listener keeps to its own terms."""

import socket
import subprocess

import pytest
from broker import BINARY, HOST, PATIENCE_S, Broker, wait_for
from configured import at, listener, running_configured, trifurca
from mqtt_client import V5, Client
from raw import AMQP_HEADER, Wire, mqtt_connect
from secured import ADMIN, EVERYTHING, Namespace, SecuredBroker

BAD_LOGIN = 0x86

TERMS = {
    "plain": "",
    "dedicated": 'namespace = "shop"',
    "unborn": 'namespace = "later"',
    "anonymous": "allow_anonymous = true",
    "tls": "require_tls = true",
    "mqtt": 'protocols = ["mqtt"]',
    "others": 'protocols = ["amqp", "kafka", "http"]',
}

GREETINGS = {
    "mqtt": (mqtt_connect(5), lambda answer: answer.startswith(b"\x20")),
    "amqp": (AMQP_HEADER, lambda answer: answer[7:11] == b"\0\x0a\0\x0a"),
    "kafka": (b"\0\0\0\x0a\0\x12\0\0\0\0\0\7\xff\xff", lambda it: it[4:10] == b"\0\0\0\7\0\0"),
    "http": (b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n", lambda it: b" 200 " in it),
}
"""What a client says first, and whether an answer is that of a server which serves it."""


@pytest.fixture(scope="module")
def broker():
    config = "".join(map(listener, TERMS.values())) + '[[namespace]]\nname = "shop"'
    with running_configured(config, tls=True) as broker:
        broker.at = {name: at(port) for name, port in zip(TERMS, broker.ports, strict=True)}
        yield broker


def spoken(door):
    def is_served(greeting, is_welcome):
        with Wire(door) as wire:
            wire.send(greeting)
            return is_welcome(wire.socket.recv(1024))

    return [protocol for protocol, greeting in GREETINGS.items() if is_served(*greeting)]


def login(door, **options):
    client = Client(door, V5, **options)
    if client.reason == 0:
        client.drop()
    return client.reason


def test_a_listener_speaks_only_its_protocols(broker):
    assert spoken(broker.at["plain"]) == list(GREETINGS)
    assert spoken(broker.at["mqtt"]) == ["mqtt"]
    assert spoken(broker.at["others"]) == ["amqp", "kafka", "http"]


def test_a_websocket_counts_as_mqtt(broker):
    options = {"transport": "websockets", "user": ADMIN.name, "password": ADMIN.password}
    assert Client(broker.at["mqtt"], V5, **options).reason == 0
    with pytest.raises(OSError):
        Client(broker.at["others"], V5, **options)


def test_a_listener_that_requires_tls_serves_nothing_else(broker):
    door, options = broker.at["tls"], {"user": ADMIN.name, "password": ADMIN.password}
    # MQTT is spoken far enough to refuse the login.
    assert spoken(door) == ["mqtt"] and login(door, **options) != 0
    assert login(door, **options, tls=broker.authority.context()) == 0


def test_only_the_anonymous_listener_takes_a_client_without_a_login(broker):
    assert login(broker.at["anonymous"]) == 0
    assert login(broker.at["plain"]) != 0


def test_a_dedicated_listener_serves_its_namespace_and_no_other(broker, name):
    shop, door = Namespace(broker, "shop"), broker.at["dedicated"]
    own, other = shop.user(name, **EVERYTHING), broker.default.user(name, **EVERYTHING)
    shop.create("queue", name, name)
    client = Client(door, V5, user=name, password=own.password)
    client.publish(name, b"")
    client.disconnect()
    assert shop.show("queue", name)["ready"] == 1
    assert login(door, user=name, password=other.password) == BAD_LOGIN
    assert login(door, user=other.login, password=other.password) != 0
    assert login(door, user=ADMIN.name, password=ADMIN.password) != 0


def test_a_listener_for_a_namespace_to_come_is_warned_of_and_then_serves_it(broker):
    wait_for(lambda: 'until the namespace "later" is created' in broker.log, "the warning")
    assert login(broker.at["unborn"], user=ADMIN.name, password=ADMIN.password) != 0
    user = broker.namespace("later").user("first")
    assert login(broker.at["unborn"], user=user.name, password=user.password) == 0


def test_a_listener_that_is_not_local_needs_a_broker_that_has_had_users(scratch):
    config = scratch / "proxied.toml"
    config.write_text(listener("proxy_protocol = true"))
    command = ["serve", "--config", config, "--data-dir", scratch / "data", "--shards=1"]
    Broker(scratch, 1).stop()
    refused = trifurca(*command)
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "behind a proxy" in refused.stderr and "--admin-password-file" in refused.stderr

    SecuredBroker(scratch, 1).stop()
    with subprocess.Popen([BINARY, *command], stdout=subprocess.PIPE) as process:
        banner = process.stdout.readline()
        process.terminate()
    assert banner.startswith(b"listening on")


def test_a_client_that_comes_during_the_first_start_meets_a_secured_broker(scratch, monkeypatch):
    with socket.create_server((HOST, 0)) as free:
        port = free.getsockname()[1]

    def dial():
        early = socket.socket()
        return early if early.connect_ex((HOST, port)) == 0 else early.close()

    monkeypatch.setenv("TRIFURCA_ADMIN_PASSWORD", "a password")
    command = [BINARY, "serve", f"--listen={HOST}:{port}", "--data-dir", scratch, "--shards=2"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            with wait_for(dial, "the port") as early:
                early.settimeout(PATIENCE_S)
                early.sendall(mqtt_connect(5))
                kind, _, _, code = early.recv(4, socket.MSG_WAITALL)
        finally:
            process.terminate()
    assert kind == 0x20 and code >= 0x80
