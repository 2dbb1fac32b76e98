"""Mosquitto's password and ACL files, which must mean here what they do to a real Mosquitto."""

import getpass
import json
import shutil
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import pytest
from broker import BINARY, HOST, lacking, running, scratch_directory, wait_for
from mqtt_client import V5, Client
from secured import ADMIN, running_secured

USERS = {"all": "sha512-pbkdf2", "ann": "sha512", "bob smith": "sha512-pbkdf2", "idle": "sha512"}

ACL = """\
# Clients with no login
topic read news/#

user all
topic #

user ann
topic read plant/+/temperature
topic write plant/1/valve
topic v1.0
topic readwrite lab/#
topic deny lab/+/secret

user bob smith
topic read with space
topic read shared/keys/#

pattern end
pattern write home/%u/#
pattern read inbox/dev-%u/%c
pattern shared/#
pattern deny shared/keys/#
"""

TOPICS = [
    *["news", "news/today", "plant/1/temperature", "plant/1/valve", "plant/1/x/temperature"],
    *["v1.0", "v1/0", "lab", "lab/1/open", "lab/1/secret", "with space", "shared/a"],
    *["shared/keys/1", "home/ann/x", "home/idle", "home/bob smith/x", "home/anonymous/x"],
    *["inbox/dev-ann/client", "inbox/dev-ann/other", "inbox/dev-idle/client"],
]


def program(name):
    found = shutil.which(name) or shutil.which(name, path="/usr/sbin")
    return found or lacking("install mosquitto")


def password_of(user):
    return user and f"pässword of {user}"


@pytest.fixture(scope="module")
def files():
    with scratch_directory() as directory:
        passwords, acl = directory / "passwords", directory / "acl"
        passwords.touch(0o600)
        for user, function in USERS.items():
            command = [program("mosquitto_passwd"), "-H", function, "-b", passwords, user]
            subprocess.run([*command, password_of(user)], check=True)
        acl.write_text(ACL)
        flags = ["--mosquitto-passwords", passwords, "--mosquitto-acl", acl]
        yield SimpleNamespace(directory=directory, passwords=passwords, acl=acl, flags=flags)


@pytest.fixture(scope="module")
def mosquitto(files):
    with socket.create_server((HOST, 0)) as free:
        port = free.getsockname()[1]
    config = files.directory / "mosquitto.conf"
    config.write_text(
        f"listener {port} {HOST}\nuser {getpass.getuser()}\nallow_anonymous true\nlog_dest none\n"
        f"set_tcp_nodelay true\npassword_file {files.passwords}\nacl_file {files.acl}\n"
    )

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex((HOST, port)) == 0

    with subprocess.Popen([program("mosquitto"), "-c", config]) as process:
        try:
            wait_for(is_listening, "Mosquitto")
            yield SimpleNamespace(port=port)
        finally:
            process.kill()


@pytest.fixture(scope="module")
def broker(files):
    with running_secured(2, "--allow-anonymous") as broker:
        result = broker.cli("import", *files.flags, text=True)
        assert (result.returncode, result.stdout) == (0, "5 created, 0 updated, 1 unchanged\n")
        yield broker


@contextmanager
def connected(server, user, client_id, password=None):
    client = Client(server, V5, client_id, user=user, password=password or password_of(user))
    with client.paho.socket() or ExitStack():
        yield client


def passed(server, sender, receiver):
    """The topics on which a message gets from one to the other. Each is a user and a client id."""
    with connected(server, *sender) as sending, connected(server, *receiver) as receiving:
        assert receiving.subscribe("#") == [1]
        for topic in [*TOPICS, "end"]:
            sending.publish(topic, topic)
        return [message.topic for message in receiving.take_until(b"end")]


def rights(server, user):
    """What a user may write, and what it may read."""
    tested, witness = (user, "client"), ("all", "witness")
    return passed(server, tested, witness), passed(server, witness, tested)


@pytest.mark.parametrize("user", [*USERS, None])
def test_each_user_logs_in_and_is_allowed_and_denied_as_by_mosquitto(broker, mosquitto, user):
    written, read = rights(broker, user)
    assert (written, read) == rights(mosquitto, user)
    assert "shared/a" in written
    assert (read == TOPICS) == (user == "all")


def test_a_wrong_password_is_refused(broker):
    with connected(broker, "ann", "", password_of("idle")) as client:
        assert client.reason.value == 0x86


def test_a_user_who_is_there_is_replaced_only_on_request_and_the_importer_never(broker, scratch):
    broker.default.user("taken", "admin")
    passwords = scratch / "passwords"
    passwords.touch(0o600)
    for user in ["taken", ADMIN.name]:
        subprocess.run([program("mosquitto_passwd"), "-b", passwords, user, "old"], check=True)
    command = ["import", "--mosquitto-passwords", passwords, "--without-acl", "--json"]

    for flags, skipped, role in [([], 2, "admin"), (["--replace-users"], 1, "client")]:
        result = broker.cli(*command, *flags)
        assert (result.returncode, len(json.loads(result.stdout)["problems"])) == (7, skipped)
        assert broker.default.show("user", "taken")["role"] == role
        with connected(broker, "taken", "", "old") as client:
            assert client.reason.is_failure == (role == "admin")


def test_an_open_broker_is_not_closed_without_an_administrator(files):
    with running(1) as broker:
        result = broker.cli("import", *files.flags, text=True)
        assert result.returncode == 5
        assert "trifurca user create admin --role broker-admin" in result.stderr
        assert broker.api("GET", "session")["is_open"]


def dry_run(*flags):
    command = [BINARY, "import", "--dry-run", "--json", *flags]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_from_windows_read_the_same(files, scratch, encoding):
    for file in [files.passwords, files.acl]:
        (scratch / file.name).write_text(file.read_text(), encoding, newline="\r\n")
    saved = dry_run(files.flags[0], scratch / "passwords", files.flags[2], scratch / "acl")
    assert (saved.returncode, saved.stdout) == (0, dry_run(*files.flags).stdout)


def test_a_forgotten_or_swapped_file_is_an_error_that_shows_no_hash(files):
    assert dry_run("--mosquitto-passwords", files.passwords).returncode == 2
    for flags in [["--mosquitto-acl", files.passwords], [files.passwords], files.flags]:
        result = dry_run(*flags)
        assert result.returncode == (0 if flags == files.flags else 1)
        assert "$6$" not in result.stdout + result.stderr
        assert "$7$" not in result.stdout + result.stderr
