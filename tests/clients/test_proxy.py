"""Real clients behind HAProxy, which sends the broker a PROXY header."""

import json
import shutil
import socket
import subprocess
import urllib.request

import pika
import pytest
from broker import HOST, PATIENCE_S, Broker, lacking, wait_for
from configured import at, listener, running_configured
from mqtt_client import V5, Client
from parties import KafkaProducer
from raw import Wire, mqtt_connect
from secured import ADMIN

PROXY_HOST = "127.0.0.9"
"""Where the proxy's connections come from, so that they are told from the clients'."""

HAPROXY = """
global
    maxconn 100
    nbthread 1
listen trifurca
    mode tcp
    bind fd@{fd}
    timeout client 30s
    timeout connect 30s
    timeout server 30s
    server broker {broker} {header} source {source}
"""


@pytest.fixture(scope="module")
def broker():
    with running_configured(listener() + listener("proxy_protocol = true"), tls=True) as broker:
        broker.proxied = at(broker.ports[1])
        yield broker


@pytest.fixture(scope="module", params=["send-proxy", "send-proxy-v2"], ids=["v1", "v2"])
def proxy(request, broker):
    if not (haproxy := shutil.which("haproxy") or shutil.which("/usr/sbin/haproxy")):
        lacking("install haproxy")
    config = broker.config_file.with_name("haproxy.cfg")
    with socket.create_server((HOST, 0)) as front:
        terms = {"broker": broker.proxied.address, "header": request.param, "source": PROXY_HOST}
        config.write_text(HAPROXY.format(fd=front.fileno(), **terms))
        with subprocess.Popen([haproxy, "-db", "-f", config], pass_fds=[front.fileno()]) as process:
            try:
                yield at(front.getsockname()[1])
            finally:
                process.kill()


@pytest.fixture(params=[False, True], ids=["plain", "tls"])
def tls(request, broker):
    return broker.authority.context() if request.param else None


@pytest.fixture
def user(broker, name):
    broker.default.create("queue", name, name)
    return broker.default.user(name, publish=[name], manage=[name])


def seen(broker, user):
    """The peers of a user's connections, and whether they have TLS."""
    connections = broker.default.api("GET", "connections")["items"]
    return {(it["peer"], it["is_tls"]) for it in connections if it["user"] == user.name}


@pytest.mark.parametrize("transport", ["tcp", "websockets"])
def test_an_mqtt_client_has_its_own_address(broker, proxy, tls, user, transport):
    options = {"user": user.name, "password": user.password, "transport": transport, "tls": tls}
    client = Client(proxy, V5, user.name, **options)
    client.publish(user.name, b"")
    with socket.fromfd(client.paho.socket().fileno(), socket.AF_INET, socket.SOCK_STREAM) as tcp:
        assert seen(broker, user) == {(f"{HOST}:{tcp.getsockname()[1]}", bool(tls))}
    assert broker.default.show("queue", user.name)["ready"] == 1


def test_an_amqp_client_has_its_own_address(broker, proxy, tls, user):
    terms = {"ssl_options": pika.SSLOptions(tls, HOST)} if tls else {}
    login = pika.PlainCredentials(user.name, user.password)
    parameters = pika.ConnectionParameters(HOST, proxy.port, credentials=login, **terms)
    with pika.BlockingConnection(parameters) as connection:
        channel = connection.channel()
        channel.confirm_delivery()
        channel.basic_publish("amq.topic", user.name, b"")
        ((peer, is_tls),) = seen(broker, user)
    assert peer.startswith(f"{HOST}:") and is_tls == bool(tls)
    assert broker.default.show("queue", user.name)["ready"] == 1


def test_a_kafka_client_is_told_the_proxys_address(broker, proxy, tls, user):
    settings = {
        "security.protocol": "SASL_SSL" if tls else "SASL_PLAINTEXT",
        "ssl.ca.location": str(broker.authority.file),
        "sasl.mechanism": "PLAIN",
        "sasl.username": user.name,
        "sasl.password": user.password,
    }
    with KafkaProducer(proxy, **settings) as producer:
        (node,) = producer.producer.list_topics(user.name, PATIENCE_S).brokers.values()
        assert (node.host, node.port) == (HOST, proxy.port)
        producer.publish(user.name, b"")
        assert {peer.partition(":")[0] for peer, _ in seen(broker, user)} == {HOST}
    assert broker.default.show("queue", user.name)["ready"] == 1


def test_http_passes_too(proxy, tls):
    handlers = [urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls)]
    url = f"{'https' if tls else 'http'}://{proxy.address}/api/v1/session"
    request = urllib.request.Request(url, headers={"Authorization": ADMIN.authorization})
    with urllib.request.build_opener(*handlers).open(request, timeout=PATIENCE_S) as response:
        assert json.load(response)["user"] == ADMIN.name


def test_a_header_is_needed_where_it_is_expected_and_refused_elsewhere(broker):
    header = b"PROXY TCP4 192.0.2.1 192.0.2.2 1 2\r\n"
    for door, first in [(broker.proxied, b""), (broker, header)]:
        with Wire(door) as wire:
            wire.send(first + mqtt_connect(5))
            assert wire.read() == b""
            wait_for(lambda wire=wire: wire.mark in broker.log, "the reason in the log")


def test_a_proxy_on_loopback_makes_nobody_the_administrator(scratch):
    (scratch / "a.toml").write_text(listener("proxy_protocol = true\nallow_anonymous = true"))

    class Proxied(Broker):
        def listen_flags(self):
            return ["--config", scratch / "a.toml"]

    broker = Proxied(scratch, 1)
    try:
        with Wire(broker) as wire:
            wire.send(f"PROXY TCP4 {HOST} {HOST} 1 {broker.port}\r\n".encode())
            wire.send(b"GET /api/v1/status HTTP/1.1\r\nHost: localhost\r\n\r\n")
            assert wire.read(12) in (b"HTTP/1.1 401", b"HTTP/1.1 403")
    finally:
        broker.stop()
