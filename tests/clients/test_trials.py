"""A taste of the long trials, and proof that their audit can fail."""

import os
import shutil
import zlib

import pytest
from trials import kills, soak
from trials.audit import Anomaly, Audit, Reader
from trials.gauges import ALLOWANCE, Sample, Trend
from trials.history import (
    Abandoned,
    Acknowledged,
    Committing,
    Connected,
    Emptied,
    Got,
    Id,
    Inspected,
    Inspecting,
    OffsetsAcknowledged,
    OffsetsSent,
    Place,
    Rejected,
    Repeated,
    Sent,
    Settled,
    Settling,
)
from trials.subject import on_trial
from trials.traffic import Guilty, Traffic

SEED = int(os.environ.get("TRIFURCA_SEED", 1))


@pytest.mark.timeout(600)
def test_a_few_rounds_of_kills_leave_no_anomaly():
    assert kills.run(rounds=5, seed=SEED).total() >= 5


@pytest.mark.timeout(600)
def test_a_short_soak_leaves_no_anomaly_and_no_stalled_shard():
    plan = soak.Plan(
        busy_s=1.5, idle_s=0.2, freezes_s=(0.01, 0.3), visit_interval_s=0, warming_visits=1
    )
    assert soak.run(0, SEED, plan).last.descriptors > 0


def test_a_broker_that_comes_back_with_older_data_is_found_guilty():
    def publish_some():
        traffic.set_publishing(True)
        traffic.doors.set()
        for _ in range(3):
            traffic.wait_for_all()
        traffic.set_publishing(False)
        assert traffic.wait(lambda: all(it.is_finished for it in traffic.sources))

    with on_trial(2) as broker, Traffic(broker, SEED) as traffic:
        publish_some()
        broker.kill()
        older = shutil.copytree(broker.data_dir, broker.directory / "older")
        broker.start(2)
        publish_some()
        traffic.judge()
        # The older group may have had another member, which would fence this one.
        traffic.dismiss([traffic.readers["group"]])
        traffic.doors.clear()
        broker.kill()
        shutil.rmtree(broker.data_dir)
        older.rename(broker.data_dir)
        broker.start(2)
        traffic.inspect()
        traffic.doors.set()
        traffic.patience_s = 1
        with pytest.raises(Guilty) as verdict:
            traffic.settle()
    expected = {Anomaly.LOST, Anomaly.STALE_RETAINED, Anomaly.WRONG_OFFSET}
    assert verdict.value.anomalies.keys() >= expected


READERS = {
    "queue": Reader("queue", {"p"}),
    "dead": Reader("dead", {"p"}, is_of_dead_letters=True),
    "stream": Reader("stream", {"s"}),
    "stream again": Reader("stream", {"s"}),
}
P1, P2, P3, S1, S2 = Id("p", 1), Id("p", 2), Id("p", 3), Id("s", 1), Id("s", 2)
AT_0, AT_1 = Place("stream", 0, 0), Place("stream", 0, 1)


def sent(*ids, **options):
    return [Sent(id, zlib.crc32(f"{id} ".encode()), **options) for id in ids]


def got(reader, *ids, place=None):
    return [Got.of(reader, f"{id} ".encode(), place) for id in ids]


def read_twice(id, place):
    return got("stream", id, place=place) + got("stream again", id, place=place)


TRANSACTION = [*sent(P1, P2, is_in_transaction=True), Committing([P1, P2])]
RETAINED = [*sent(S1, S2, retained_as="t"), *read_twice(S1, AT_0), *read_twice(S2, AT_1)]
COMMITS = [OffsetsSent([AT_0]), OffsetsAcknowledged([AT_0]), OffsetsSent([AT_1])]

# What comes first, an end that is allowed, and one that is not.
CASES = {
    "lost": (Anomaly.LOST, [*sent(P1, P2), Acknowledged(P1)], got("queue", P1), []),
    "a lost dead letter": (
        Anomaly.LOST,
        [*sent(P1), *got("queue", P1), Rejected(P1), Acknowledged(P1)],
        got("dead", P1),
        [],
    ),
    "lost while it was held": (
        Anomaly.LOST,
        [*sent(P1), Acknowledged(P1), *got("queue", P1)],
        [Settling("queue", [P1]), Connected("queue")],
        [Connected("queue")],
    ),
    "lost once it has been read": (
        Anomaly.LOST,
        sent(S1),
        read_twice(S1, AT_0),
        got("stream", S1, place=AT_0),
    ),
    "half a transaction": (Anomaly.TORN, TRANSACTION, [], got("queue", P1)),
    "never sent": (Anomaly.PHANTOM, sent(P1), got("queue", P1), got("queue", P2)),
    "rolled back": (Anomaly.PHANTOM, sent(P1, is_in_transaction=True), [], got("queue", P1)),
    "never rejected": (
        Anomaly.PHANTOM,
        sent(P1),
        [Rejected(P1), *got("dead", P1)],
        got("dead", P1),
    ),
    "corrupt": (Anomaly.CORRUPT, sent(P1), got("queue", P1), [Got.of("queue", b"p 1 !")]),
    "twice on a connection": (
        Anomaly.DUPLICATE,
        [*sent(P1), *got("queue", P1)],
        [Connected("queue"), *got("queue", P1)],
        got("queue", P1),
    ),
    "back once it is settled": (
        Anomaly.DUPLICATE,
        [*sent(P1), *got("queue", P1), Settled("queue", [P1]), Connected("queue")],
        [Repeated([P1]), *got("queue", P1)],
        got("queue", P1),
    ),
    "back in an emptied queue": (
        Anomaly.DUPLICATE,
        [*sent(P1, P2), *got("queue", P1), Emptied("queue"), Connected("queue")],
        got("queue", P2),
        got("queue", P1),
    ),
    "at two offsets": (
        Anomaly.DUPLICATE,
        [*sent(S1), *read_twice(S1, AT_0)],
        read_twice(S1, AT_0),
        read_twice(S1, AT_1),
    ),
    "out of order": (Anomaly.DISORDER, sent(P1, P2), got("queue", P1, P2), got("queue", P2, P1)),
    "overtaken on its own connection": (
        Anomaly.DISORDER,
        [*sent(P1, P2), Abandoned([P1, P2]), *sent(P3)],
        got("queue", P3, P1),
        got("queue", P2, P1),
    ),
    "moved": (
        Anomaly.MOVED,
        [*sent(S1, S2), Acknowledged(S1, AT_0), *read_twice(S1, AT_0)],
        read_twice(S2, AT_1),
        read_twice(S2, AT_0),
    ),
    "an older retained message": (
        Anomaly.STALE_RETAINED,
        [*RETAINED, Acknowledged(S2), Inspecting()],
        [Inspected(got("retained", S2), [])],
        [Inspected(got("retained", S1), [])],
    ),
    "an offset that goes back": (
        Anomaly.WRONG_OFFSET,
        COMMITS,
        [Inspecting(), OffsetsAcknowledged([AT_1]), Inspected([], [AT_0])],
        [OffsetsAcknowledged([AT_1]), Inspecting(), Inspected([], [AT_0])],
    ),
    "an offset from nowhere": (
        Anomaly.WRONG_OFFSET,
        [*COMMITS, Inspecting()],
        [Inspected([], [AT_1])],
        [Inspected([], [Place("stream", 0, 2)])],
    ),
}


@pytest.mark.parametrize(("anomaly", "start", "fine", "faulty"), CASES.values(), ids=CASES)
def test_the_audit_tells_an_anomaly_from_what_is_allowed(anomaly, start, fine, faulty):
    def anomalies(history):
        audit = Audit(READERS)
        audit.read(history)
        return {anomaly for anomaly, _ in audit.findings + audit.missing()}

    assert (anomalies(start + fine), anomalies(start + faulty)) == (set(), {anomaly})


def test_a_gauge_is_flat_despite_warming_up_and_spikes_but_not_with_a_leak():
    memories = [10, 20, 30, 50, 50, 50, 50, 90, 51]
    assert Trend.of([Sample(it, 40, 9) for it in memories]).rising() == []
    leaking = [Sample(*(index * it / 2 for it in ALLOWANCE)) for index in range(9)]
    assert Trend.of(leaking).rising() == list(Sample._fields)
