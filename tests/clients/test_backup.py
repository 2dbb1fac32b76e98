"""`trifurca backup`: a copy of a running broker is whole and consistent, or plainly is not."""

import copy
import json
import random
import signal
import socket
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from threading import Event

import pytest
from broker import BINARY, HOST, PATIENCE_S, Broker, running, wait_for
from cli_client import CONFLICT, DENIED, UNREACHABLE, USAGE, Shell, Terminal, failure, run
from load import check, load, wait_for_more
from parties import KafkaProducer, Mqtt, drain_queue, payloads, read_stream
from secured import ADMIN, SecuredBroker, running_secured
from small_disk import MIB, small_disk

END = b"end"


def bulk(mib):
    return [random.Random(number).randbytes(MIB // 4) for number in range(4 * mib)]


def run_offline(*arguments):
    return subprocess.run([BINARY, *arguments], capture_output=True, text=True, timeout=PATIENCE_S)


def unpack(archive, directory):
    """Returns whether the system's `tar` has found it whole."""
    directory.mkdir()
    return not subprocess.run(
        ["tar", "x"], input=archive, cwd=directory, capture_output=True
    ).returncode


def assert_refused(data_dir):
    for command in (["serve", f"--listen={HOST}:0"], ["check"]):
        refused = run_offline(*command, "--data-dir", data_dir)
        assert refused.returncode != 0 and "backup that was not finished" in refused.stderr, refused


@contextmanager
def restored(directory, shards, kind=Broker):
    """A broker that has started from the copy in `directory / "data"`."""
    checked = run_offline("check", "--data-dir", directory / "data")
    assert checked.returncode == 0, checked
    broker = kind(directory, shards)
    try:
        yield broker
    finally:
        broker.stop()


@pytest.fixture(scope="module")
def stocked():
    with running(2) as broker:
        broker.create("queue", "q", "a")
        with Mqtt(broker) as publisher:
            publisher.publish("a", *bulk(3))
        yield broker


def test_a_copy_taken_under_load_has_all_that_was_acknowledged_before(own_broker, scratch):
    own_broker.create("queue", "dead")
    dying = {"message_ttl_ms": 1, "dead_letter_exchange": "", "dead_letter_key": "dead"}
    own_broker.create("queue", "dying", "load/#", **dying)
    own_broker.create("queue", "work", "load/#")
    own_broker.create("stream", "history", "load/#", retention_bytes=64 * MIB)
    with Mqtt(own_broker, session="offline") as session:
        session.subscribe("load/#")

    acknowledged = {}
    with load(own_broker, "only") as ledgers:
        for shards in [1, 3]:
            acknowledged[shards] = [set(it.acknowledged) for it in ledgers]
            (scratch / str(shards)).mkdir()
            run(own_broker, "backup", scratch / str(shards) / "data")
            wait_for_more(ledgers)

    for shards, sets in acknowledged.items():
        owed = [copy.copy(it) for it in ledgers]
        for ledger, numbers in zip(owed, sets, strict=True):
            ledger.acknowledged = numbers
        with restored(scratch / str(shards), shards) as broker:
            check(owed, payloads(drain_queue(broker, "work")))
            check(owed, payloads(read_stream(broker, "history")))
            wait_for(lambda: broker.show("queue", "dying")["ready"] == 0, "the last to expire")
            with Mqtt(broker, session="offline") as session, Mqtt(broker) as publisher:
                publisher.publish("load/end", END)
                check(owed, payloads(session.take_through(END)))
                check(owed, payloads(publisher.subscribe("$queue/dead").take_through(END)))


def test_only_the_brokers_admin_gets_a_copy_which_is_private_and_has_the_logins(scratch):
    with running_secured(2, "--require-tls", tls=True) as broker:
        tenant = broker.namespace("shop").user("boss", "admin")
        url, trust = f"https://{broker.address}", f"--ca-file={broker.authority.file}"
        shell = Shell(f"{url}/shop", trust, user=tenant.name, password=tenant.password)
        assert "broker-admin" in failure(shell, "backup", scratch / "data", status=DENIED)
        assert not list(scratch.iterdir())

        shell = Shell(url, trust, user=ADMIN.name, password=ADMIN.password)
        told = json.loads(run(shell, "backup", scratch / "data", "--json"))
        assert told["directory"] == str(scratch / "data") and told["bytes"] > 0
        assert '"default:admin" at 127.0.0.1 asked POST "/api/v1/backup"' in broker.log
        for file in broker.data_dir.iterdir():
            if file.is_file() and file.name not in ("lock", "ballast"):
                assert (scratch / "data" / file.name).read_bytes() == file.read_bytes()

    for path in scratch.rglob("*"):
        assert stat.S_IMODE(path.stat().st_mode) == (0o700 if path.is_dir() else 0o600), path
    with restored(scratch, 1, SecuredBroker) as broker:
        assert broker.api("GET", "namespaces/shop/queues", user=tenant)["items"] == []


def test_a_broker_starts_from_an_archive_but_not_from_a_part_of_one(stocked, scratch):
    archive = run(stocked, "backup", "-")
    assert unpack(archive, scratch / "data")
    assert stat.S_IMODE((scratch / "data").stat().st_mode) == 0o700
    with restored(scratch, 1) as broker:
        assert payloads(drain_queue(broker, "q")) == bulk(3)

    # The last of these lacks only the last entry and the end mark, and `tar` finds no fault in it.
    for length in [4096, len(archive) // 2, len(archive) - 2048]:
        unpack(archive[:length], scratch / str(length))
        assert_refused(scratch / str(length))


def test_damage_to_a_copys_last_commit_is_not_taken_for_a_torn_write(own_broker, scratch):
    own_broker.create("queue", "q", "a")
    run(own_broker, "publish", "a", "precious")
    run(own_broker, "backup", scratch / "data")
    (file,) = [it for it in scratch.glob("data/lanes/*/*.seg") if b"precious" in it.read_bytes()]
    file.write_bytes(file.read_bytes().replace(b"precious", b"Precious"))
    refused = run_offline("serve", f"--listen={HOST}:0", "--data-dir", scratch / "data")
    assert refused.returncode == 1 and f"{file.name} is damaged" in refused.stderr


def test_a_copy_of_damaged_data_is_kept_under_another_name(own_broker, scratch):
    own_broker.create("queue", "q", "a")
    run(own_broker, "publish", "a", "precious")
    segments = own_broker.data_dir.glob("lanes/*/*.seg")
    (file,) = [it for it in segments if b"precious" in it.read_bytes()]
    with file.open("r+b") as damaged:
        damaged.seek(file.read_bytes().index(b"precious"))
        damaged.write(b"P")
    assert "is damaged" in failure(own_broker, "backup", scratch / "data", status=8)
    assert list(scratch.iterdir()) == [scratch / "data.damaged"]
    assert "data.damaged-2" in failure(own_broker, "backup", scratch / "data", status=8)


@pytest.mark.parametrize("ending", ["reads on", "hangs up"])
def test_files_are_kept_for_a_slow_client_and_then_let_go(own_broker, scratch, ending):
    # A shard reads its lanes first, so the stream's files wait behind the queue's.
    own_broker.restart(1)
    own_broker.create("queue", "q", "a")
    own_broker.create("stream", "log")
    sent = bulk(36)
    with Mqtt(own_broker) as mqtt, KafkaProducer(own_broker) as kafka:
        mqtt.publish("a", *sent)
        kafka.publish("log", *sent[:16])

    def stream_files():
        return list(own_broker.data_dir.glob("streams/*/*"))

    wait_for(lambda: any(it.stat().st_size > 3 * MIB for it in stream_files()), "synced chunks")
    oldest = min(own_broker.data_dir.glob("lanes/*/*.seg"), key=lambda it: -it.stat().st_size)
    with closing(HTTPConnection(HOST, own_broker.port, timeout=PATIENCE_S)) as http:
        http.request("POST", "/api/v1/backup")
        with http.getresponse() as response:
            own_broker.delete("stream", "log")
            # These would be written over the purged ones.
            own_broker.api("POST", "namespaces/default/queues/q/purge")
            with Mqtt(own_broker) as mqtt:
                mqtt.publish("a", *[bytes(MIB)] * 20)
            own_broker.delete("queue", "q")
            assert stream_files()
            if ending == "reads on":
                assert unpack(response.read(), scratch / "data")
                with restored(scratch, 2) as broker:
                    assert payloads(drain_queue(broker, "q")) == sent
                    assert payloads(read_stream(broker, "log")) == sent[:16]
    wait_for(lambda: not stream_files() and not oldest.exists(), "the files to go")


class Valve:
    """A proxy that holds back what comes after a connection's first MiB, until it is `opened`."""

    def __init__(self, broker, pool):
        self.broker, self.pool, self.opened, self.is_cut = broker, pool, Event(), False
        self.listener = socket.create_server((HOST, 0))
        self.url = f"http://{HOST}:{self.listener.getsockname()[1]}"
        pool.submit(self._accept)

    def _accept(self):
        with suppress(OSError):
            while True:
                self.pool.submit(self._serve, self.listener.accept()[0])

    def _serve(self, client):
        with client, socket.create_connection((HOST, self.broker.port)) as server:
            self.pool.submit(self._pass, client, server)
            self._pass(server, client)

    def _pass(self, source, sink):
        passed = 0
        with suppress(OSError):
            while not self.is_cut and (data := source.recv(65536)):
                sink.sendall(data)
                if (passed := passed + len(data)) > MIB:
                    self.opened.wait()
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def cut(self):
        self.is_cut = True
        self.opened.set()

    def close(self):
        self.cut()
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()


@pytest.fixture
def valve(stocked):
    with ThreadPoolExecutor(8) as pool, closing(Valve(stocked, pool)) as valve:
        yield valve


@contextmanager
def halfway(valve, scratch):
    """A `backup` to `scratch / "data"` that waits for the valve."""
    command = [BINARY, "backup", scratch / "data", "--url", valve.url]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            wait_for(lambda: any(scratch.glob("data.partial/lanes/*")), "the first lane")
            yield process
        finally:
            process.kill()


def test_a_lost_connection_leaves_nothing(valve, scratch):
    with halfway(valve, scratch) as process:
        valve.cut()
        assert process.wait(PATIENCE_S) == UNREACHABLE
        assert "the backup has ended after" in process.stderr.read()
    assert not list(scratch.iterdir())


def test_ctrl_c_leaves_nothing(valve, scratch):
    with halfway(valve, scratch) as process:
        process.send_signal(signal.SIGINT)
        valve.opened.set()
        assert process.wait(PATIENCE_S) == 1
        assert "interrupted" in process.stderr.read()
    assert not list(scratch.iterdir())


def test_a_killed_command_leaves_a_partial_directory_that_no_broker_starts_from(valve, scratch):
    with halfway(valve, scratch):
        assert "is running" in failure(valve.broker, "backup", scratch / "data", status=CONFLICT)
    assert list(scratch.iterdir()) == [scratch / "data.partial"]
    assert_refused(scratch / "data.partial")


def test_a_terminal_shows_progress_and_gets_no_archive(valve, scratch):
    with Terminal(valve, "backup", scratch / "data") as terminal:
        terminal.wait_for("iB of 3.")
        valve.opened.set()
        assert terminal.finish() == 0 and "copied 3." in terminal.screen
    with Terminal(valve, "backup", "-") as terminal:
        assert terminal.finish() == USAGE


def test_a_target_that_exists_or_has_no_room_fails_the_command(stocked, scratch):
    assert "exists" in failure(stocked, "backup", scratch, status=CONFLICT)
    with small_disk(scratch / "mount", MIB) as disk:
        assert "No space left" in failure(stocked, "backup", disk.path / "data")
        assert not list(disk.path.iterdir())

    command = [BINARY, "backup", "-", "--url", stocked.url]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.wait(PATIENCE_S) == 1 and b"standard output" in process.stderr.read()
