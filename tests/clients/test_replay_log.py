"""The replay log: its bound, its disk space, and starts that it no longer has."""

import random
import re
from datetime import UTC, datetime

import pytest
from broker import wait_for
from cli_client import CONFLICT
from load import load
from parties import Mqtt, numbered, payloads
from pika.exceptions import UnroutableError
from queues import api_error, channel_error
from replays import LOG, keep_log, replay, start_replay

KIB, MIB = 1 << 10, 1 << 20


@pytest.fixture
def broker(own_broker):
    return own_broker


def fill(queues, topic, count, size):
    """Publishes numbered messages of a size that no compression shrinks."""
    filling, mqtt = random.Random(1).randbytes(size), queues.connect(Mqtt)
    for number in range(count):
        mqtt.publish(topic, b"%d " % number + filling, headers={"x-message-id": f"m{number}"})


def numbers_kept(queues, queue, start="beginning"):
    replay(queues, queue, start)
    return [int(it.payload.split()[0]) for it in queues.drain(queue)]


def test_the_log_keeps_what_comes_while_it_exists(broker, queues, name):
    queues.send(name, b"too early")
    queues.cli("replay-log", "set", "--max-bytes", "64MiB")
    assert queues.cli("replay-log", "show")[0]["max_bytes"] == 64 * MIB
    queues.send(name, b"kept")
    replay(queues, queues.declare())
    queues.cli("replay-log", "delete")
    assert payloads(queues.drain(name)) == [b"kept"]
    with api_error(404, "replay log"):
        start_replay(queues, name)
    keep_log(broker)
    assert replay(queues, name)["total"] == 0


def test_a_message_that_only_the_log_takes_is_still_unroutable(broker, queues, name):
    keep_log(broker)
    with pytest.raises(UnroutableError):
        queues.amqp.channel.basic_publish("amq.topic", name, b"body", mandatory=True)
    replay(queues, queues.declare())
    assert payloads(queues.drain(name)) == [b"body"]


@pytest.mark.parametrize("max_bytes", [64 * KIB, 4 * MIB], ids=["64KiB", "4MiB"])
def test_the_oldest_are_trimmed_to_the_bound_and_stay_so(broker, queues, name, max_bytes):
    keep_log(broker, max_bytes)
    fill(queues, name, 300, max_bytes // 100)
    wait_for(lambda: broker.api("GET", LOG)["bytes"] <= max_bytes, "the log to be trimmed")
    kept = numbers_kept(queues, queues.declare())
    assert 50 <= len(kept) <= 100 and kept == list(range(300 - len(kept), 300))
    queues.restart(3)
    again = numbers_kept(queues, name)
    assert again and again == kept[-len(again) :]


@pytest.mark.parametrize("first_bound", [8 * MIB, 1024 * MIB], ids=["steady", "lowered"])
def test_disk_space_follows_the_bound_and_goes_with_the_log(broker, queues, name, first_bound):
    keep_log(broker, first_bound)
    fill(queues, name, 320, MIB // 4)
    keep_log(broker, 8 * MIB)
    # The log's lane keeps the segment in use, and perhaps one that is ready to follow it.
    wait_for(lambda: broker.disk_bytes() < 48 * MIB, "the space to come back")
    assert numbers_kept(queues, queues.declare())[-1] == 319
    broker.api("DELETE", LOG)
    wait_for(lambda: not any(broker.data_dir.glob("streams/*/*")), "the log's files to go")


def test_a_trimmed_start_names_the_oldest_time_from_which_a_replay_works(broker, queues, name):
    keep_log(broker, 64 * KIB)
    before = datetime.now(UTC).isoformat()
    fill(queues, name, 300, KIB)
    wait_for(lambda: broker.api("GET", LOG)["bytes"] <= 64 * KIB, "the log to be trimmed")
    queue = queues.declare()
    refused = broker.cli("replay", queue, "--from", before, text=True)
    assert refused.returncode == CONFLICT
    oldest = re.findall(r"\d{4}-[\d-]+T[\d:.]+Z", refused.stderr)[-1]
    with api_error(409, oldest):
        start_replay(queues, queue, "2h")
    with channel_error(406, oldest):
        queues.consume(queue, replay_from=before)
    with api_error(404, oldest):
        start_replay(queues, queue, "m0")
    queues.restart(3)
    with api_error(409, oldest):
        start_replay(queues, queue, before)
    kept = numbers_kept(queues, queue, oldest)
    assert kept and kept == list(range(300 - len(kept), 300))


def test_a_start_before_an_untrimmed_log_began_gives_all_of_it(broker, queues, name):
    keep_log(broker)
    queues.send(name, *numbered(0, 3))
    assert numbers_kept(queues, queues.declare(), "2001-01-01") == [0, 1, 2]


def test_a_message_larger_than_the_log_stays_until_newer_ones_displace_it(broker, queues, name):
    keep_log(broker, 64 * KIB)
    queues.send(name, b"-1 " + bytes(MIB))
    assert numbers_kept(queues, queues.declare()) == [-1]
    fill(queues, name, 20, KIB)
    queues.drain(name)
    wait_for(lambda: broker.api("GET", LOG)["bytes"] <= 64 * KIB, "the log to be trimmed")
    assert numbers_kept(queues, name) == list(range(20))


def test_dead_letters_and_redrives_are_not_logged(broker, queues):
    keep_log(broker)
    queue, dead = queues.declare_with_dead_letters()
    queues.send(queue, b"body")
    queues.reject(queue, 1)
    queues.wait(dead, ready=1)
    queues.api("POST", dead, "redrive")
    assert broker.api("GET", LOG)["end_offset"] == 1


def test_a_bound_that_is_too_small_is_refused(broker):
    with api_error(422):
        keep_log(broker, 64 * KIB - 1)
    with api_error(404):
        broker.api("GET", LOG)


def test_a_full_log_replays_from_its_beginning_while_publishers_keep_trimming_it(broker, queues):
    keep_log(broker, 256 * KIB)
    queue = queues.declare()
    with load(broker, "only"):
        wait_for(lambda: broker.api("GET", LOG)["complete_since_ms"], "the log to be trimmed")
        for _ in range(20):
            assert replay(queues, queue)["scanned"] > 0


def test_each_replay_of_a_queue_is_fresh_with_restarts_between_them(broker, queues, name):
    keep_log(broker)
    queues.send(name, *numbered(0, 5))
    queue = queues.declare()
    for shards in [1, 3, 2]:
        replay(queues, queue)
        queues.restart(shards)
        got = queues.take(queue, 5)
        assert [(it.payload, it.redelivered) for it in got] == [
            (it, False) for it in numbered(0, 5)
        ]
