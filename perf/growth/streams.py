"""Topics and partitions in one Kafka request, and the members of a group."""

import struct

from devices.wire import text
from streaming.amqp import long
from streaming.common import MIB, check
from streaming.kafka import CONSUMER, FETCH, request

from growth import kafka_wire as kafka
from growth.kafka_wire import TIMEOUT_MS, array
from growth.trial import Case, Trial

ROUNDS = 5


def partitions(trial: Trial, count: int) -> None:
    """Makes a stream with many partitions, and names them all in each request."""
    client = trial.kafka()
    with trial.timing("Partitions of a new stream", count):
        trial.api("/api/v1/namespaces/default/streams", {"name": "k", "partitions": count})

    message = kafka.produce("k", kafka.batch(), count)
    with trial.timing("Partitions in a Produce", ROUNDS * count):
        for _ in range(ROUNDS):
            client.send(message)
            kafka.await_produced(client, "k")

    parts = array([struct.pack(">iqi", index, 0, MIB) for index in range(count)])
    body = struct.pack(">iiiib", CONSUMER, 0, 1, 50 * MIB, 0) + array([text("k") + parts])
    with trial.timing("Partitions in a Fetch", ROUNDS * count):
        for _ in range(ROUNDS):
            fetched_bytes = len(client.call(FETCH, body))
            check(fetched_bytes > count * ROUNDS * len(kafka.batch()), "a fetch lacks records")

    parts = array([struct.pack(">iq", index, 1) + text("") for index in range(count)])
    body = text("g") + struct.pack(">i", -1) + text("") + bytes(8) + array([text("k") + parts])
    with trial.timing("Partitions in an OffsetCommit", ROUNDS * count):
        for _ in range(ROUNDS):
            check(not any(client.call(kafka.OFFSET_COMMIT, body)[-2:]), "a commit has failed")


def topics(trial: Trial, count: int) -> None:
    """Has one Metadata request create many streams."""
    client, body = trial.kafka(), array([text(f"t{it}") for it in range(count)])
    with trial.timing("Topics that one Metadata request creates", count):
        client.call(kafka.METADATA, body)
    trial.api(f"/api/v1/namespaces/default/streams/t{count - 1}")


def members(trial: Trial, count: int) -> None:
    """Takes a group through its first rebalance."""
    clients, ids, leaders = [trial.kafka() for _ in range(count)], [], set()
    join = text("g") + struct.pack(">ii", TIMEOUT_MS, TIMEOUT_MS) + text("") + text("consumer")
    join = request(kafka.JOIN_GROUP, join + array([text("range") + long(b"")]))
    with trial.timing("Members of a group, joined and synced", count):
        for client in clients:
            client.send(join)
        for client in clients:
            joined = bytes(client.response())
            check(joined[:6] == struct.pack(">hi", 0, 1), "a member is not in the first generation")
            leader, rest = _split_text(joined[6 + len(text("range")) :])
            leaders.add(leader)
            ids.append(_split_text(rest)[0])
        shares = array([it + long(b"share") for it in ids])
        for client, member in zip(clients, ids, strict=True):
            sync = text("g") + struct.pack(">i", 1) + member
            client.send(
                request(kafka.SYNC_GROUP, sync + (shares if member in leaders else array([])))
            )
        for client in clients:
            check(client.response() == b"\0\0" + long(b"share"), "a member has no share")


def _split_text(data: bytes) -> tuple[bytes, bytes]:
    end = 2 + int.from_bytes(data[:2])
    return data[:end], data[end:]


CASES = [Case(partitions, 1000), Case(topics, 5000), Case(members, 100)]
