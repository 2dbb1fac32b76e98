"""The shared fixtures. Each test fails if its broker dies or does not stop cleanly."""

import tempfile
import uuid
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from broker import BINARY, Broker
from parties import PUBLISHERS
from queues import Queues


@contextmanager
def _scratch():
    # Beside the binary rather than in /tmp, which is often in memory and has no direct I/O.
    with tempfile.TemporaryDirectory(prefix="test-", dir=BINARY.parent) as directory:
        yield Path(directory)


@contextmanager
def _running(shards):
    with _scratch() as directory:
        broker = Broker(directory, shards)
        try:
            yield broker
        finally:
            broker.stop()


@pytest.fixture
def scratch():
    """An empty directory on a real disk."""
    with _scratch() as directory:
        yield directory


@pytest.fixture(scope="module", params=[1, 2, 8], ids=lambda shards: f"{shards}-shards")
def broker(request):
    """A broker that a module's tests share, once for each number of shards."""
    with _running(request.param) as broker:
        yield broker


@pytest.fixture
def own_broker():
    """A two-shard broker for one test, which may restart it and must leave it running."""
    with _running(2) as broker:
        yield broker


@pytest.fixture
def name():
    """A word that no other test uses, legal as a name or a topic level in every protocol."""
    return f"t{uuid.uuid4().hex[:12]}"


@pytest.fixture
def queues(broker, name):
    with closing(Queues(broker, name)) as queues:
        yield queues


@pytest.fixture(params=PUBLISHERS, ids="from-{}".format)
def publisher(request, broker):
    """A publisher on each protocol."""
    with PUBLISHERS[request.param](broker) as publisher:
        yield publisher


@pytest.fixture(params=["amqp", "mqtt"], ids="to-{}".format)
def protocol(request):
    """Each protocol that consumes from queues."""
    return request.param
