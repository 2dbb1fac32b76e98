"""The bare relay that shows the machine's floor, and the load generator against it."""

import os
import re
import socket
import subprocess

import pytest
from broker import BINARY, HOST, PATIENCE_S
from generator import delivered, refusal


@pytest.fixture(scope="module")
def port():
    command = [BINARY, "bench", "echo", "--listen", f"{HOST}:0", "--spin-us", "0"]
    command += ["--cpus", str(min(os.sched_getaffinity(0)))]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as relay:
        try:
            yield int(re.match(rf"listening on {HOST}:(\d+)", relay.stdout.readline())[1])
            assert relay.poll() is None
        finally:
            relay.terminate()


@pytest.fixture
def url(port):
    return f"echo://{HOST}:{port}"


def greet(port, side, topic):
    connection = socket.create_connection((HOST, port), PATIENCE_S)
    connection.sendall(side + bytes([len(topic)]) + topic.encode())
    return connection


@pytest.mark.parametrize(
    ("options", "copies"),
    [
        ("--id again", 1),
        ("--id again --qos 0 --consumers 5", 5),
        ("--publishers 10 --consumers 10 --topics 10 --window 1", 1),
        ("--rate 3k --mqtt-version 5 --distinct-topics 1M", 1),
        ("--size 65536 --consumers 2", 2),
    ],
)
def test_the_relay_carries_the_shapes_of_a_real_run(url, options, copies):
    assert delivered(url, options, copies)["setup"]["publish_url"] == url


@pytest.mark.parametrize(
    "options", ["--publishers 2", "--qos 1", "--consume-protocol amqp", "--persistent-sessions"]
)
def test_what_needs_a_broker_is_refused_by_name(url, options):
    assert options.split()[0] in refusal(url, options)


def test_the_relay_is_no_broker(port):
    assert "closed the connection" in refusal(f"mqtt://{HOST}:{port}")


def test_a_topic_has_one_publisher(port, name):
    with greet(port, b"c", name) as consumer:
        assert consumer.recv(1) == b"+"
        with greet(port, b"p", name) as first:
            assert first.recv(1) == b"+"
            with greet(port, b"p", name) as second:
                assert second.recv(1) == b""


def test_a_publisher_waits_for_a_consumer_that_does_not_read(port, name):
    with greet(port, b"c", name) as consumer:
        assert consumer.recv(1) == b"+"
        with greet(port, b"p", name) as publisher:
            assert publisher.recv(1) == b"+"
            publisher.settimeout(0.2)
            chunk, sent = bytes(1 << 16), 0
            with pytest.raises(TimeoutError):
                while sent < 1 << 28:
                    sent += publisher.send(chunk)
            with consumer.makefile("rb") as stream:
                assert len(stream.read(sent)) == sent
