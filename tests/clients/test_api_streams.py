"""The HTTP API's answers and refusals for streams and consumer groups."""

from concurrent.futures import ThreadPoolExecutor

import kafka_client
import pytest
from api_client import refusal
from broker import running
from streams_cli import fill, rfc3339, starts

rdkafka = kafka_client.rdkafka

SETTINGS = {
    "publish_onward": False,
    "allow_publish_to": True,
    "key_level": 2,
    "timestamps": "log-append",
    "max_batch_bytes": 4096,
    "cleanup": "compact-delete",
    "retention_ms": 60_000,
    "retention_bytes": 1 << 40,
    "tombstone_retention_ms": 1000,
    "min_compaction_lag_ms": 2000,
    "max_compaction_lag_ms": 3000,
    "min_dirty_ratio": 0.25,
    "segment_ms": 4000,
}


@pytest.fixture(scope="module")
def broker():
    with running(2) as broker:
        yield broker


@pytest.fixture
def api(broker):
    return lambda method, path, *body: broker.api(method, f"namespaces/default/{path}", *body)


def test_every_setting_is_taken_at_creation_and_survives_a_crash(own_broker):
    created = own_broker.create("stream", "s", partitions=3, **SETTINGS)
    assert (SETTINGS | {"partitions": 3, "kafka_configs": {}}).items() <= created.items()
    own_broker.restart(1)
    assert own_broker.show("stream", "s") == created


def test_an_update_changes_only_what_it_names_and_null_restores_the_default(broker, api, name):
    before = broker.create("stream", name, "a")
    for field, value in SETTINGS.items():
        assert api("PATCH", f"streams/{name}", {field: value}) == before | {field: value}
        assert api("PATCH", f"streams/{name}", {field: None}) == before
    assert api("PATCH", f"streams/{name}", SETTINGS) == before | SETTINGS
    assert api("PATCH", f"streams/{name}", dict.fromkeys(SETTINGS)) == before


def test_partitions_and_filters_change_in_one_update(broker, api, name):
    broker.create("stream", name, "a")
    updated = api("PATCH", f"streams/{name}", {"partitions": 3, "bind": ["b"], "unbind": ["a"]})
    assert (updated["partitions"], len(updated["partition_stats"])) == (3, 3)
    assert updated["filters"] == ["b"]


def test_updates_at_the_same_time_all_take_effect(broker, api, name):
    broker.create("stream", name)
    with ThreadPoolExecutor(len(SETTINGS)) as pool:
        list(pool.map(lambda it: api("PATCH", f"streams/{name}", dict([it])), SETTINGS.items()))
    assert SETTINGS.items() <= broker.show("stream", name).items()


def test_the_default_of_publishing_onward_follows_the_name_and_the_cleanup(broker, api, name):
    def created(prefix, **settings):
        return broker.create("stream", prefix + name, **settings)["publish_onward"]

    def updated(**changes):
        return api("PATCH", f"streams/{name}", changes)["publish_onward"]

    assert created("") and created("t", cleanup="compact", publish_onward=True)
    assert not created("_") and not created("c", cleanup="compact-delete")
    assert updated(cleanup="compact")
    assert not updated(publish_onward=None)
    assert updated(publish_onward=None, cleanup=None)


def test_a_place_is_looked_up_in_each_partition(broker, api, name, rdkafka):
    def offsets(at, **more):
        found = api("POST", f"streams/{name}/offsets", {"at": at, **more})["items"]
        return [(it["partition"], it["offset"], it["timestamp_ms"]) for it in found]

    broker.create("stream", name, partitions=3)
    times = fill(rdkafka, name, 5, 1)
    assert offsets("2h") == [(0, 3, times["0:3"]), (1, 0, times["1:0"]), (2, 0, None)]
    assert offsets(rfc3339(times["0:1"]), partitions=[0]) == [(0, 1, times["0:1"])]
    assert offsets(rfc3339(times["0:1"] + 1), partitions=[0]) == [(0, 2, times["0:2"])]
    assert offsets("1m") == offsets("end") == [(0, 5, None), (1, 1, None), (2, 0, None)]
    assert offsets(3, partitions=[1, 0, 1]) == [(0, 3, None), (1, 1, None)]
    assert offsets("beginning", partitions=[0]) == offsets("0", partitions=[0]) == [(0, 0, None)]


def test_a_trim_moves_the_start_forward_and_never_back(broker, api, name, rdkafka):
    def trim(before, **more):
        moved = api("POST", f"streams/{name}/trim", {"before": before, **more})["items"]
        return [(it["partition"], it["from"], it["to"]) for it in moved]

    broker.create("stream", name, partitions=2)
    fill(rdkafka, name, 6, 3)
    assert trim("end", dry_run=True) == [(0, 0, 6), (1, 0, 3)]
    assert trim(2, partitions=[0]) == [(0, 0, 2)]
    assert trim(1) == [(0, 2, 2), (1, 0, 1)]
    assert trim("beginning") == trim("1970-01-01") == [(0, 2, 2), (1, 1, 1)]
    assert trim("1h") == [(0, 2, 5), (1, 1, 2)]
    assert starts(broker, name) == [5, 2]
    assert trim("1m", partitions=[1]) == [(1, 2, 3)]
    assert trim("end") == [(0, 5, 6), (1, 3, 3)]


REFUSALS = [
    ("POST streams", {"name": "n", "retention": 1}, 422, '"retention"'),
    ("POST streams", {"name": "n", "retention_ms": -1}, 422, "retention_ms"),
    ("POST streams", {"name": "n", "retention_ms": "7d"}, 422, "retention_ms"),
    ("POST streams", {"name": "n", "cleanup": "never"}, 422, "compact-delete"),
    ("POST streams", {"name": "n", "timestamps": "LogAppendTime"}, 422, "log-append"),
    ("POST streams", {"name": "n", "partitions": 10_001}, 422, "partitions"),
    ("POST streams", {"name": "n", "key_level": 0}, 422, "key level"),
    ("POST streams", {"name": "n", "min_dirty_ratio": 2}, 422, "dirty ratio"),
    ("POST streams", {"name": "n", "kafka_configs": {}}, 422, "kafka_configs"),
    ("POST streams", {"name": "n", "partition_stats": []}, 422, "partition_stats"),
    ("PATCH streams/s", {"bind": ["b"], "partitions": 1}, 409, "2 partitions"),
    ("PATCH streams/s", {"partitions": None, "retention_ms": 1}, 409, "2 partitions"),
    ("PATCH streams/s", {"bind": ["b#"], "partitions": 3}, 422, "b#"),
    ("PATCH streams/s", {"kafka_configs": None}, 422, "kafka_configs"),
    ("PATCH streams/s", {"min_compaction_lag_ms": 2, "max_compaction_lag_ms": 1}, 422, "lag"),
    ("PATCH streams/n", {"partitions": 2}, 404, '"n"'),
    ("POST streams/s/offsets", {}, 422, "`at`"),
    ("POST streams/s/offsets", {"at": "soon"}, 422, "such as 2h"),
    ("POST streams/s/offsets", {"at": "end", "partitions": [2]}, 404, "no partition 2"),
    ("POST streams/n/offsets", {"at": "end"}, 404, '"n"'),
    ("POST streams/s/trim", {}, 422, "before"),
    ("POST streams/s/trim", {"before": None}, 422, "not a place"),
    ("POST streams/s/trim", {"before": -1}, 422, "not a place"),
    ("POST streams/s/trim", {"before": 2}, 409, "partition 1"),
    ("POST streams/s/trim", {"before": "end", "partition": 0}, 422, "`partition`"),
    ("POST streams/s/trim", {"before": "end", "partitions": []}, 422, "leave it out"),
    ("POST streams/s/trim", {"before": "end", "partitions": [0, 2]}, 404, "no partition 2"),
    ("POST streams/table/trim", {"before": "end"}, 409, "compact-delete"),
    ("GET groups/n", None, 404, '"n"'),
    ("DELETE groups/n", None, 404, '"n"'),
    ("POST groups", {"name": "n"}, 405, "POST"),
    ("POST groups/n/reset", {"to": "end"}, 404, '"n"'),
    ("POST groups/g/reset", {}, 422, "`to`"),
    ("POST groups/g/reset", {"to": "end", "dryrun": True}, 422, "dryrun"),
    ("POST groups/g/reset", {"to": "end", "stream": "n"}, 404, '"n"'),
    ("POST groups/g/reset", {"to": "end", "partitions": [0]}, 422, "stream"),
    ("POST groups/g/reset", {"to": "end", "stream": "s", "partitions": []}, 422, "leave it out"),
    ("POST groups/g/reset", {"to": "end", "stream": "s", "partitions": [0, 2]}, 404, "partition 2"),
]


def test_a_refusal_names_its_cause_and_changes_nothing(broker, api, rdkafka):
    def everything():
        return api("GET", "streams/s"), api("GET", "groups"), len(api("GET", "streams")["items"])

    broker.create("stream", "s", partitions=2)
    broker.create("stream", "table", cleanup="compact")
    fill(rdkafka, "s", 3, 1)
    api("POST", "groups/g/reset", {"to": "beginning", "stream": "s"})
    before = everything()
    for request, body, status, words in REFUSALS:
        found, message = refusal(api, *request.split(), body)
        assert found == status and words in message, (request, body, found, message)
    assert everything() == before


def test_a_stream_is_shown_whole_while_partitions_are_added(broker, name):
    broker.create("stream", name)

    def grow():
        for partitions in range(2, 100):
            broker.api("PATCH", f"namespaces/default/streams/{name}", {"partitions": partitions})

    def watch():
        while not growing.done():
            shown = broker.show("stream", name)
            assert len(shown["partition_stats"]) == shown["partitions"]

    with ThreadPoolExecutor(5) as pool:
        growing = pool.submit(grow)
        for each in [growing, *[pool.submit(watch) for _ in range(4)]]:
            each.result()
