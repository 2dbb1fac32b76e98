"""`trifurca check`, and the directories that it, `repair` and `serve` all refuse to touch."""

import errno
import os
import pty
import shutil
import subprocess
import termios

import pinned
import pytest
import seccomp
import stored
from broker import BINARY, PATIENCE_S, Broker
from cli_client import CONFLICT, NOT_FOUND
from parties import Mqtt
from stored import DAMAGED, OTHER_FORMAT, consequences, fingerprint, offline, report

COMMANDS = ["serve", "check", "repair"]


@pytest.fixture
def data(scratch):
    pinned.unpack(scratch)
    return scratch / "data"


def test_it_writes_nothing_and_needs_no_lock_file_io_uring_or_direct_io(data):
    (data / "lock").unlink()
    stored.find(data, b"waiting").flip()
    for path in [*data.rglob("*"), data]:
        path.chmod(0o500 if path.is_dir() else 0o400)
    before = fingerprint(data)
    for host in [seccomp.without_io_uring(errno.ENOSYS), seccomp.without_direct_io()]:
        assert offline("check", data, preexec_fn=host).returncode == DAMAGED
    assert fingerprint(data) == before


def test_it_finds_the_directory_as_serve_does(data, scratch):
    (scratch / "broker.toml").write_text('data_dir = "data"')
    for flags, variables in [
        (["--config", scratch / "broker.toml"], {}),
        ([], {"TRIFURCA_DATA_DIR": str(data)}),
    ]:
        line, env = [BINARY, "check", *flags], os.environ | variables
        assert b"is intact" in subprocess.check_output(line, env=env, timeout=PATIENCE_S)


def test_it_shows_progress_only_on_a_terminal(data):
    assert offline("check", data).stderr == ""
    ours, theirs = pty.openpty()
    with open(ours, "rb", buffering=0) as screen, open(theirs, "wb") as terminal:
        termios.tcsetwinsize(terminal, (24, 100))
        line, env = [BINARY, "check", "--data-dir", data], os.environ | {"TERM": "xterm"}
        subprocess.run(line, stdout=terminal, stderr=terminal, env=env, timeout=PATIENCE_S)
        shown = b""
        while b"is intact" not in shown:
            shown += screen.read(65536)
    assert b"checking" in shown and b"MiB" in shown


def test_all_damage_is_listed_with_file_and_offset(data):
    texts = [b"waiting", b"priority 3", b'"name":"ticker"']
    hit = [stored.find(data, text) for text in texts]
    for record in hit:
        record.flip()
    (chunks,) = data.glob("streams/*/0000000001.log")
    stored.flip(chunks, 5000)

    found = report("check", data, status=DAMAGED)
    places = [(data / it["file"], it["offset"]) for it in found["damage"]]
    assert sorted(places) == sorted([*((it.file, it.offset) for it in hit), (chunks, 0)])
    lost = consequences(found, "messages_lost")
    assert sorted((it["of"]["name"], it["messages"]) for it in lost) == [
        ("orders", 1),
        ("urgent", 1),
    ]

    text = offline("check", data).stdout
    assert f"{hit[0].file.relative_to(data)} at byte {hit[0].offset}," in text
    assert 'queue "orders" in "acme": 1 message\n' in text and "trifurca repair" in text


def test_the_broker_names_the_place_and_the_commands(data):
    record = stored.find(data, b"waiting")
    record.flip()
    result = offline("serve", data)
    assert (result.returncode, result.stdout) == (1, "")
    assert f"{record.file.relative_to(data)} is damaged at byte {record.offset}" in result.stderr
    assert "`trifurca check`" in result.stderr and "`trifurca repair`" in result.stderr


def test_a_torn_last_write_is_no_damage(scratch):
    broker = Broker(scratch, 1)
    try:
        broker.create("queue", "work", "work")
        with Mqtt(broker) as client:
            client.publish("work", b"kept")
            client.publish("work", b"torn")
    finally:
        broker.kill()
    record = stored.find(broker.data_dir, b"torn")
    record.flip()
    # The broker may have lived to vouch for it.
    os.truncate(record.file, record.offset + -record.offset % stored.BLOCK)

    found = report("check", broker.data_dir)
    start = record.offset - record.offset % stored.BLOCK
    assert found["torn"] == [{"file": "lanes/0/" + record.file.name, "offset": start}]
    broker.start(1)
    try:
        assert broker.show("queue", "work")["ready"] == 1
        assert f"torn write at byte {start}" in broker.log
    finally:
        broker.stop()


@pytest.mark.parametrize("journal", ["catalog", "lanes/1"])
@pytest.mark.parametrize("problem", ["missing", "cut short"])
def test_the_loss_of_a_journals_end_is_noticed(data, journal, problem):
    newest = max((data / journal).glob("*.seg"))
    if problem == "missing":
        newest.unlink()
    else:
        os.truncate(newest, 3 * stored.BLOCK)
    assert f"the file is {problem}" in offline("serve", data).stderr
    damage = report("check", data, status=DAMAGED)["damage"][-1]
    assert (data / damage["file"], damage["problem"]) == (newest, f"the file is {problem}")


def test_a_catalog_from_an_earlier_run_is_refused_and_repaired(scratch):
    broker = Broker(scratch, 1)
    try:
        broker.stop()
        older = shutil.copytree(broker.data_dir / "catalog", scratch / "older")
        broker.start(1)
        broker.create("queue", "work", "work")
        with Mqtt(broker) as client:
            client.publish("work", b"kept")
        broker.stop()
        shutil.rmtree(broker.data_dir / "catalog")
        older.rename(broker.data_dir / "catalog")
        for _ in range(2):
            assert "it is older than the lanes" in offline("serve", broker.data_dir).stderr
        assert offline("repair", broker.data_dir, "--never-had-users").returncode == 0
        broker.start(1)
        assert [it["ready"] for it in broker.api("GET", "namespaces/default/queues")["items"]] == [
            1
        ]
    finally:
        broker.kill()


def test_a_stray_segment_that_keeps_the_broker_out_is_found_and_set_aside(data):
    (data / "lanes/0/4294967295.seg").touch()
    assert "far past the journal's end" in offline("serve", data).stderr
    (damage,) = report("check", data, status=DAMAGED)["damage"]
    assert damage["file"] == "lanes/0/4294967295.seg"
    assert offline("repair", data).returncode == 0
    assert not (data / damage["file"]).exists()


def test_journals_with_no_file_left_are_not_intact(data):
    for file in [*data.glob("catalog/*"), *data.glob("lanes/*/*")]:
        file.unlink()
    shutil.rmtree(data / "streams")
    assert report("check", data, status=DAMAGED)["damage"][0]["file"] == "catalog"


def test_lanes_in_the_wrong_place_are_not_repaired(data):
    for old, new in [("0", "x"), ("1", "0"), ("x", "1")]:
        (data / "lanes" / old).rename(data / "lanes" / new)
    before = fingerprint(data)
    assert "which lives in lanes/1" in offline("check", data).stdout
    assert offline("repair", data).returncode == CONFLICT and fingerprint(data) == before


@pytest.mark.parametrize("command", ["check", "repair"])
def test_a_directory_in_use_or_none_is_refused(own_broker, scratch, command):
    result = offline(command, own_broker.data_dir)
    assert result.returncode == CONFLICT and "in use" in result.stderr
    for path in [scratch, scratch / "missing"]:
        assert offline(command, path).returncode == NOT_FOUND
    assert list(scratch.iterdir()) == []


def another_layout(data):
    shutil.rmtree(data)
    (data / "tables").mkdir(parents=True)
    (data / "lanes").write_text("no longer a directory")
    (data / "format").write_text("trifurca data format 2\nand more\n")


def one_later_lane(data):
    for name in ["format", "lock", "logins.key"]:
        (data / name).unlink()
    stored.set_version(max(data.glob("lanes/1/*.seg")), 2)


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: (data / "format").write_text("trifurca data format 2\n"), "version 2"),
        (another_layout, "version 2"),
        (one_later_lane, "version 2"),
        (lambda data: (data / "format").write_bytes(b"\0\xff"), "states no format version"),
    ],
    ids=["version-file", "another-layout", "one-later-lane", "garbled"],
)
def test_another_format_is_refused_untouched(data, command, change, message):
    change(data)
    before = fingerprint(data)
    result = offline(command, data)
    assert result.returncode == (1 if command == "serve" else OTHER_FORMAT)
    assert message in result.stderr and result.stdout == ""
    assert fingerprint(data) == before
