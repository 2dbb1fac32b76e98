"""The shared fixtures. Each test fails if its broker dies or does not stop cleanly."""

import uuid
from contextlib import closing

import pytest
from broker import running, scratch_directory
from parties import PUBLISHERS
from queues import Queues


@pytest.fixture
def scratch():
    """An empty directory on a real disk."""
    with scratch_directory() as directory:
        yield directory


@pytest.fixture(scope="module", params=[1, 2, 8], ids=lambda shards: f"{shards}-shards")
def broker(request):
    """A broker that a module's tests share, once for each number of shards."""
    with running(request.param) as broker:
        yield broker


@pytest.fixture
def own_broker():
    """A two-shard broker for one test, which may restart it and must leave it running."""
    with running(2) as broker:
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
