"""The log has one line for each event, in either format, and no password."""

import base64
import json
from contextlib import suppress
from urllib.error import HTTPError

import pika
import pytest
from broker import HOST, wait_for
from configured import listener, running_configured, trifurca
from mqtt_client import V5, Client
from secured import ADMIN, User

FORGERY = 'x"}\r\n2030-01-01T00:00:00Z ERROR forged\u2028\x1b[2J'

DECLARED = """
[[namespace]]
name = "default"
[[namespace.user]]
name = "app"
password_file = "app.password"
"""


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_logins_leave_no_password_and_forge_no_line(log_format):
    right, wrong = "the-right-password", "the-wrong-password"
    flags = ["--log-level=debug", f"--log-format={log_format}"]
    with running_configured(listener() + DECLARED, *flags, files={"app.password": right}) as broker:
        for password in (right, wrong):
            assert (Client(broker, V5, user="app", password=password).reason == 0) == (
                password == right
            )
            with suppress(HTTPError):
                broker.api("GET", "session", user=User("default", "app", password))
        with pytest.raises(pika.exceptions.AMQPConnectionError):
            login = pika.PlainCredentials(FORGERY, wrong)
            pika.BlockingConnection(pika.ConnectionParameters(HOST, broker.port, "/", login))
        wait_for(lambda: "forged" in broker.log, "the refusal in the log")
        log = broker.log_file.read_bytes().decode()

    for secret in (
        right,
        wrong,
        ADMIN.password,
        base64.b64encode(f"app:{wrong}".encode()).decode(),
    ):
        assert secret not in log
    lines = log.rpartition("\n")[0].split("\n")
    assert not any(line.startswith("2030") or "\x1b" in line or "\r" in line for line in lines)
    if log_format == "json":
        events = [json.loads(line) for line in lines]
        assert all(it.keys() >= {"timestamp", "level", "message", "threadName"} for it in events)
        assert any(it.get("peer", "").startswith(HOST) for it in events)


def test_a_failure_to_start_is_an_event_too(scratch):
    result = trifurca("serve", "--log-format=json", "--require-tls", "--data-dir", scratch)
    event = json.loads(result.stderr)
    assert (result.returncode, event["level"]) == (1, "ERROR") and "--tls-cert" in event["message"]
