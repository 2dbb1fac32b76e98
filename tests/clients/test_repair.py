"""`trifurca repair` on damaged copies of the pinned directory, and what real clients get then."""

import os
import shutil
import urllib.error
from contextlib import ExitStack, closing, contextmanager

import confluent_kafka
import pinned
import pytest
import stored
from broker import Broker, scratch_directory
from cli_client import CONFLICT
from kafka_client import Librdkafka, Wire, batch, produce, take
from mqtt_client import V5, Client
from parties import numbered
from pinned import APP, GONE, HISTORY, LASTING, SENSOR
from secured import ADMIN, Namespace, SecuredBroker, User
from stored import DAMAGED, consequences, fingerprint, offline, report
from streams import READERS, extent
from tenants import Clients

NOT_AUTHORIZED, BAD_LOGIN = 0x87, 0x86
ORDERS = [b"returned", b"waiting", b"committed", b"exactly once"]


@pytest.fixture
def data(scratch):
    pinned.unpack(scratch)
    return scratch / "data"


def repair(data, *flags):
    """Repairs it, which must keep every file that it replaces as it was."""
    before = {path: path.read_bytes() for path in data.rglob("*") if path.is_file()}
    found = report("repair", data, *flags)
    kept = {data / name.rpartition(".")[0]: data / name for name in found["repair"]["kept"]}
    assert {path: kept.get(path, path).read_bytes() for path in before} == before
    assert report("check", data)["intact"]
    return found


@contextmanager
def serving(data):
    broker = SecuredBroker(data.parent, 2)
    try:
        with ExitStack() as cleanup:
            yield broker, Clients(broker, cleanup)
    finally:
        broker.stop()
    assert report("check", data)["intact"]


def drain(clients, queue, user=APP):
    channel = clients.channel(user)
    return list(iter(lambda: channel.basic_get(queue, auto_ack=True)[2], None))


def history(clients, count, user=APP, stream="history"):
    consumer = clients.consumer(user, stream, offset=confluent_kafka.OFFSET_BEGINNING)
    return {it.offset(): it.value() for it in take(consumer, count)}


def history_without(lost=()):
    return {at: HISTORY[at] for at in range(25, 100) if at not in lost}


def names(found, what):
    return sorted(it["of"]["name"] for it in consequences(found, what))


def new_admin(data, found, namespace="default"):
    password_file = data / found["repair"]["password_file"]
    assert password_file.stat().st_mode & 0o077 == 0
    return User(namespace, "repair-admin", password_file.read_text().strip())


def test_an_intact_directory_is_left_alone(data):
    before = fingerprint(data)
    assert "nothing was changed" in offline("repair", data).stdout
    assert fingerprint(data) == before


def test_a_damaged_message_is_the_only_one_lost(data):
    stored.find(data, b"waiting").flip()
    result = offline("repair", data)
    assert (
        result.returncode == 0 and 'Lost:\n  queue "orders" in "acme": 1 message\n' in result.stdout
    )
    assert (data / "repairs/1/report.txt").read_text() == result.stdout
    with serving(data) as (_, clients):
        assert drain(clients, "orders") == [it for it in ORDERS if it != b"waiting"]
        assert history(clients, 75) == history_without()

    stored.find(data, b"priority 3").flip()
    assert repair(data)["repair"]["directory"] == "repairs/2"


def test_a_lost_acknowledgement_is_told_as_a_repeat(data):
    for record in list(stored.records(data / "lanes")):
        if record.body[0] == stored.SETTLED:
            record.flip()
    assert "orders" in names(repair(data), "may_repeat")
    with serving(data) as (_, clients):
        assert drain(clients, "orders") == [b"acked", b"rejected", *ORDERS]


def test_a_session_and_a_group_that_lose_their_names_leave_messages_and_offsets(data):
    for record in list(stored.records(data / "lanes")):
        if b'"client_id":"phone"' in record.body or b"billing" in record.body:
            record.flip()
    found = repair(data)
    assert [it["subscriptions"] for it in consequences(found, "session_lost")] == [1]
    assert [it["offsets"] for it in consequences(found, "group_lost")] == [[["packed", 0, 3]]]
    with serving(data) as (_, clients):
        assert [b"hello"] in [drain(clients, queue) for queue in names(found, "adopted")]
        assert not clients.mqtt(APP, "phone", **LASTING).resumed


def test_a_session_whose_end_is_lost_does_not_displace_its_successor(data):
    with serving(data) as (_, clients):
        successor = clients.mqtt(APP, "phone", **LASTING | {"clean": True})
        successor.subscribe("new")
        successor.disconnect()
        clients.mqtt(APP).publish("new", b"for the successor")
    stored.find(data / "lanes", b'{"ended"').flip()
    assert names(repair(data), "ended") == ["phone"]
    with serving(data) as (broker, clients):
        sessions = Namespace(broker, "acme").api("GET", "sessions")["items"]
        assert [it["client_id"] for it in sessions].count("phone") == 1
        assert clients.mqtt(APP, "phone", **LASTING).payloads(1) == [b"for the successor"]


def test_a_lost_chunk_file_is_made_anew_from_the_lane(data):
    (chunks,) = data.glob("streams/*/0000000001.log")
    chunks.unlink()
    assert "Nothing is lost" in offline("check", data).stdout
    assert repair(data)["consequences"] == []
    with serving(data) as (_, clients):
        assert history(clients, 75) == history_without()


def test_a_lost_lane_leaves_its_streams_chunks_and_the_other_lane(data):
    lane = stored.find(data, HISTORY[99], stored.BATCH).file.parent
    shutil.rmtree(lane)
    found = repair(data)
    assert [it["lane"] for it in consequences(found, "lane_uncertain")] == [int(lane.name)]
    assert "history" in names(found, "end_uncertain")
    with serving(data) as (_, clients):
        # That the first 25 were trimmed was in the lane, and the first file is still there.
        assert history(clients, 100) == dict(enumerate(HISTORY))


def test_a_damaged_last_batch_keeps_its_offsets(data):
    stored.find(data, b"unread", stored.BATCH).flip()
    (lost,) = consequences(repair(data), "records_lost")
    assert (lost["of"]["name"], lost["first"], lost["last"]) == ("notes", 1, 1)
    with serving(data) as (_, clients):
        assert produce(clients.producer(APP), "notes", [b"next"])[0].offset() == 2
        assert history(clients, 2, stream="notes") == {0: b"read", 2: b"next"}
        assert clients.mqtt(APP, "reader", **LASTING).payloads(1) == [b"next"]


@pytest.fixture(scope="module")
def gapped():
    """A broker whose stream has lost a batch in a chunk, and its last one, to flipped bits."""
    with scratch_directory() as directory:
        broker = Broker(directory, 1)
        try:
            broker.create("stream", "s", retention_bytes=1 << 20)
            with closing(Wire(broker)) as wire:
                for first in range(0, 300, 10):
                    values = [it.ljust(1000, b".") for it in numbered(first, first + 10)]
                    assert wire.produce("s", batch(values)) == (0, first)
            broker.stop()
            for lost in [b"42..", b"299.."]:
                for file in [*directory.rglob("*.log"), *directory.rglob("*.seg")]:
                    if (at := file.read_bytes().find(lost)) >= 0:
                        stored.flip(file, at)
            lost = consequences(repair(broker.data_dir), "records_lost")
            assert [(it["first"], it["last"]) for it in lost] == [(40, 49), (290, 299)]
            broker.start(2)
            assert extent(broker, "s") == (0, 300)
            with ExitStack() as cleanup:
                produce(Librdkafka(broker, cleanup).producer(), "s", [b"300"])
            yield broker
        finally:
            broker.stop()


@pytest.mark.parametrize("client", READERS)
def test_every_kafka_client_reads_across_the_gaps(gapped, client):
    got = [(it.offset, int(it.value.rstrip(b"."))) for it in READERS[client](gapped, "s", 300)]
    assert got == [(at, at) for at in [*range(40), *range(50, 290), 300]]


def test_data_whose_definition_is_lost_gets_a_stand_in_or_its_name(data):
    for name in [b"orders", b"history"]:
        stored.find(data / "catalog", b'"name":"%s"' % name).flip()
    adopted = consequences(report("check", data, status=DAMAGED), "adopted")
    stand_ins = {it["perhaps"]: it["of"]["name"] for it in adopted}
    assert stand_ins.keys() == {"orders", "history"}
    for wrong in [f"{stand_ins['history']}=packed", "recovered-1234=history"]:
        assert offline("repair", data, "--name", wrong).returncode == CONFLICT

    found = repair(data, "--name", f"{stand_ins['history']}=history")
    assert consequences(found, "user_locked") == []
    with serving(data) as (_, clients):
        assert drain(clients, stand_ins["orders"]) == ORDERS
        assert history(clients, 75) == history_without()


def test_a_lost_deletion_does_not_let_the_user_back_in(data):
    stored.find(data / "catalog", b"delete_user").flip()
    found = repair(data)
    assert names(found, "user_locked") == ["admin", "app", "gone", "sensor"]
    with serving(data) as (broker, clients):
        for user in [ADMIN, APP, GONE, SENSOR]:
            assert clients.mqtt(user).reason.value == BAD_LOGIN
        admin = new_admin(data, found, "acme")
        assert drain(clients, "orders", admin) == ORDERS
        assert clients.mqtt(admin).publish("valves/1", b"") == NOT_AUTHORIZED
        sessions = Namespace(broker, "acme").api("GET", "sessions", user=admin)["items"]
        assert "phone" in [it["client_id"] for it in sessions]


def test_the_operator_may_vouch_for_the_users(data):
    stored.find(data / "catalog", b'"name":"app"').flip()
    assert offline("repair", data, "--never-had-users").returncode == CONFLICT
    found = repair(data, "--keep-users")
    assert (names(found, "user_locked"), names(found, "user_adopted")) == ([], ["app"])
    with serving(data) as (_, clients):
        assert [clients.mqtt(it).reason.value for it in [ADMIN, SENSOR, APP]] == [0, 0, BAD_LOGIN]


def test_a_hole_in_a_snapshot_locks_no_other_user(data):
    with serving(data):
        pass
    stored.find(data / "catalog", b'"name":"sensor"').flip()
    assert names(repair(data), "user_locked") == []
    with serving(data) as (_, clients):
        assert [clients.mqtt(it).reason.value for it in [ADMIN, APP, SENSOR]] == [0, 0, BAD_LOGIN]


def test_without_a_catalog_all_data_is_kept_and_nobody_is_let_in(data):
    shutil.rmtree(data / "catalog")
    found = repair(data, "--name", "recovered-1=acme")
    admin = new_admin(data, found, "acme")
    broker = Broker(data.parent, 2, "--allow-anonymous")
    try:
        with pytest.raises(urllib.error.HTTPError, match="401"):
            broker.api("GET", "status")
        nobody = Client(broker, V5)
        assert nobody.publish("a", b"") == NOT_AUTHORIZED
        nobody.disconnect()
    finally:
        broker.stop()
    with serving(data) as (broker, clients):
        acme = Namespace(broker, "acme")
        queues, streams = (acme.api("GET", it, user=admin)["items"] for it in ["queues", "streams"])
        assert ORDERS in [drain(clients, it["name"], admin) for it in queues]
        (longest,) = [it["name"] for it in streams if it["partition_stats"][0]["end_offset"] == 100]
        assert history(clients, 75, admin, longest) == history_without()
        assert [it.payload for it in clients.mqtt(admin).retained("state/#")] == [b"on"]


def test_a_broker_that_never_had_users_can_stay_open(scratch):
    broker = Broker(scratch, 1)
    broker.stop()
    shutil.rmtree(broker.data_dir / "catalog")
    assert consequences(report("check", broker.data_dir, status=DAMAGED), "secured")
    repair(broker.data_dir, "--never-had-users")
    broker.start(1)
    try:
        assert broker.create("queue", "open")["name"] == "open"
    finally:
        broker.stop()


def test_a_repair_that_cannot_write_changes_nothing_and_follows_no_link(data, scratch):
    record, outside = stored.find(data, b"waiting"), scratch / "outside"
    record.flip()
    outside.write_text("not the broker's")
    os.symlink(outside, f"{record.file}.new")
    before = report("check", data, status=DAMAGED)
    result = offline("repair", data)
    assert result.returncode == 1 and "nothing was changed" in result.stderr
    assert outside.read_text() == "not the broker's"
    assert report("check", data, status=DAMAGED) == before


def test_an_interrupted_repair_keeps_the_broker_out_until_it_is_finished(data):
    record = stored.find(data, b"waiting")
    record.flip()
    first = offline("repair", data).stdout
    # As it was between setting the original aside and putting the new file in its place.
    os.rename(record.file, f"{record.file}.new")
    os.rename(data / "repairs/1/done", data / "repairs/1/plan")
    for command, status in [("serve", 1), ("check", DAMAGED)]:
        result = offline(command, data)
        assert result.returncode == status and "a repair was interrupted" in result.stderr
    assert offline("repair", data).stdout == first
    with serving(data) as (_, clients):
        assert len(drain(clients, "orders")) == 3
