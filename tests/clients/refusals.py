"""What the tests of limits share: a bystander, and the log's line about a refusal."""

from contextlib import contextmanager

import pytest
from broker import wait_for
from parties import Mqtt, payloads
from raw import Wire

MIB = 1 << 20


def warnings_since(broker, start):
    """The log's warnings from `start` on, once a later connection's line is written."""
    with Wire(broker) as marker:
        marker.send(b"?")
        wait_for(lambda: '"?", are not' in broker.log[start:], "the marker's log line")
    return [it for it in broker.log[start:].split("\n") if " WARN " in it and '"?"' not in it]


@contextmanager
def logged_once(broker, text):
    """Expects one warning, which has `text`, and names the client's address."""
    start = len(broker.log)
    yield
    wait_for(lambda: text in broker.log[start:], f"{text!r} in the log")
    (line,) = warnings_since(broker, start)
    assert text in line and "peer=" in line


@pytest.fixture(autouse=True)
def bystander(broker, name):
    """A client that has a message unacknowledged throughout, and then gets the next."""
    topic = f"bystander/{name}"
    with Mqtt(broker, window=1, ack=False) as client:
        client.subscribe(topic).publish(topic, b"before", b"after")
        first = client.take(1)
        yield
        client.ack(*first)
        assert payloads(first + client.take(1)) == [b"before", b"after"]
