"""`/metrics`, as Prometheus's own parser reads it."""

import re
from itertools import pairwise

import pytest
from broker import ROOT
from http_client import Http
from prometheus_client.parser import text_string_to_metric_families
from secured import running_secured

ODD_NAME = 'a"b\\c\nd} 1 é'


@pytest.fixture(scope="module")
def http():
    with running_secured() as broker:
        yield Http(broker)


@pytest.fixture(scope="module")
def shop(http):
    """A namespace in which a little of everything has happened."""
    shop = http.broker.namespace("shop", storage_bytes=2**64 - 1)
    shop.create("queue", ODD_NAME, "a", max_length=2)
    shop.create("stream", "log", "a", partitions=2)
    shop.create("subscription", "live", "b")
    shop.api("PUT", "replay-log", {"max_bytes": 1 << 20})
    shop.api("POST", "groups/readers/reset", {"stream": "log", "to": "beginning"})
    for _ in range(3):
        shop.api("POST", "publish", {"topic": "a", "payload": "12345"})
    shop.api("POST", "publish", {"topic": "lost"})
    return shop


def samples(http, **options):
    families = text_string_to_metric_families(http.ok("GET", "/metrics", **options))
    return [sample for family in families for sample in family.samples]


def values(found, name, **labels):
    name = f"trifurca_{name}"
    return [it.value for it in found if it.name == name and labels.items() <= it.labels.items()]


def test_the_figures_are_those_of_what_has_happened(http, shop):
    found = samples(http)
    for name, labels, value in [
        ("published_messages_total", {}, 4),
        ("dropped_messages_total", {"reason": "full"}, 1),
        ("dropped_messages_total", {"reason": "no_route"}, 1),
        ("dropped_messages_total", {"reason": "expired"}, 0),
        ("quota", {"quota": "storage_bytes"}, 2**63 - 1),
        ("queue_ready_messages", {"queue": ODD_NAME}, 2),
        ("queue_ready_bytes", {"queue": ODD_NAME}, 10),
        ("queue_received_messages_total", {"queue": ODD_NAME}, 3),
        ("queue_dropped_messages_total", {"queue": ODD_NAME}, 1),
        ("stream_appended_records_total", {"stream": "log"}, 3),
        ("subscription_consumers", {"subscription": "live"}, 0),
        ("group_lag", {"group": "readers", "stream": "log"}, 3),
    ]:
        assert values(found, name, namespace="shop", **labels) == [value], name
    assert sum(values(found, "shard_published_messages_total")) == 4
    assert values(found, "disk_free_bytes")[0] > 0
    assert len({(it.name, *it.labels.items()) for it in found}) == len(found)


@pytest.mark.parametrize("name", ["shard_routing_seconds", "shard_commit_seconds"])
def test_a_histogram_is_cumulative_and_ends_with_its_count(http, shop, name):
    found = samples(http)
    for shard in "01":
        buckets = values(found, f"{name}_bucket", shard=shard)
        assert all(a <= b for a, b in pairwise(buckets))
        last = values(found, f"{name}_bucket", shard=shard, le="+Inf")
        assert last == buckets[-1:] == values(found, f"{name}_count", shard=shard)
    assert sum(values(found, f"{name}_count")) >= 3 and sum(values(found, f"{name}_sum")) > 0


def test_a_scrape_of_one_namespace_has_nothing_of_the_others_or_of_the_shards(http, shop):
    query = {"namespace": "shop"}
    own = samples(http, query=query, user=shop.user("watcher", "monitor"))
    assert {it.labels.get("namespace") for it in own} == {"shop"}
    assert own == samples(http, query=query)
    assert http("GET", "/metrics", query={"namespace": "none"}).status == 404


def test_every_queue_is_there_however_many_pages_they_take(http, name):
    queues = [{"name": f"q{it}", "durable": False} for it in range(501)]
    http.ok("POST", "definitions", {"version": 1, "namespaces": [{"name": name, "queues": queues}]})
    assert values(samples(http, query={"namespace": name}), "queue_consumers") == [0] * 501


def test_the_manual_names_every_metric_and_no_other(http):
    served = set(re.findall(r"^# TYPE trifurca_(\w+)", http.ok("GET", "/metrics"), re.MULTILINE))
    tables = (ROOT / "docs/monitoring.md").read_text().split("## Metrics")[1].split("\n## ")[0]
    cells = re.findall(r"^\| (`.*?) \|", tables, re.MULTILINE)
    assert set(re.findall(r"`(\w+)`", " ".join(cells))) == served
