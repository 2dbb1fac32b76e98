"""The command line's `replay` and `replay-log`."""

import json
import signal
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from broker import BINARY, HOST, PATIENCE_S, wait_for
from cli_client import failure, fields, on_terminal, run, run_json, run_line
from parties import drain_queue, payloads

RUNNING = {"state": "running", "scanned": 1500, "total": 6000, "resent": 700, "error": None}


@pytest.fixture
def broker(own_broker):
    """The number of shards does not matter to the command line."""
    return own_broker


@contextmanager
def scripted(*answers):
    """An API that gives these answers in turn and then the last again, as a broker's own replay
    cannot be held at a point. Yields its URL and the methods that it has been called with."""
    methods = []

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            body = json.dumps(answers[min(len(methods), len(answers) - 1)]).encode()
            methods.append(self.command)
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))

        do_GET = do_POST = do_DELETE = answer

    with HTTPServer((HOST, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://{HOST}:{server.server_port}", methods
        finally:
            server.shutdown()


def replay(url, *arguments):
    command = [BINARY, "replay", "q", *arguments, "--url", url]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def test_the_replay_log_is_set_shown_replayed_and_deleted(broker):
    assert "replay log" in failure(broker, "replay-log", "show")
    assert fields(run(broker, "replay-log", "set", "--max-bytes=1MiB"))["max bytes"] == "1 MiB"
    for number in range(3):
        run(broker, "publish", "a", f"{number}", f"--message-id=m{number}")
    assert fields(run(broker, "replay-log", "show"))["messages"] == "3"

    broker.create("queue", "q", "a")
    done = b'the replay into queue "q" is done: 2 messages resent\n'
    assert run(broker, "replay", "q", "--from=m1") == run(broker, "replay", "q") == done
    assert fields(run(broker, "queue", "show", "q"))["replay"] == "is done: 2 messages resent"
    assert payloads(drain_queue(broker, "q")) == [b"1", b"2"]
    assert '"m9"' in failure(broker, "replay", "q", "--from=m9")

    everything = run_line(broker, "consume --queue new --bind a --replay-from 1h --count 3")
    assert everything == b"0\n1\n2\n"
    assert run(broker, "replay-log", "delete") == b"deleted the replay log\n"
    assert "replay log" in failure(broker, "consume", "--queue=q", "--replay-from=beginning")


def test_a_stream_is_the_source_when_it_is_named(broker):
    broker.create("stream", "s", "a")
    run(broker, "publish", "a", "old")
    broker.create("queue", "q", "a")
    (progress,) = run_json(broker, "replay", "q", "--from=beginning", "--stream=s")
    assert (progress["state"], progress["resent"]) == ("done", 1)
    options = "--queue r --bind a --replay-from beginning --replay-stream s --count 1"
    assert run_line(broker, f"consume {options}") == b"old\n"


def test_a_terminal_shows_progress_until_the_end():
    with scripted(RUNNING, RUNNING, RUNNING | {"state": "done"}) as (url, _):
        screen = on_terminal(url, "replay", "q", "--from=2h")
    assert "1,500 of 6,000" in screen and "700 resent" in screen
    assert screen.endswith("is done: 700 messages resent\r\n")


def test_ctrl_c_leaves_the_replay_running_and_says_how_to_cancel_it():
    with scripted(RUNNING) as (url, methods), replay(url, "--from=2h") as process:
        wait_for(lambda: "GET" in methods, "the command to follow the replay")
        process.send_signal(signal.SIGINT)
        output, errors = process.communicate(timeout=PATIENCE_S)
    assert (process.returncode, output) == (130, "") and "--cancel" in errors
    assert "DELETE" not in methods


@pytest.mark.parametrize(
    ("flags", "answer", "method", "status", "words"),
    [
        ("--from=2h --detach", {}, "POST", 0, "is running: 1500 of 6000 read"),
        ("--cancel", {"state": "cancelled"}, "DELETE", 0, "was cancelled with 700"),
        ("", {"state": "cancelled"}, "GET", 1, "was cancelled with 700"),
        ("--from=2h", {"state": "failed", "error": "it was trimmed"}, "POST", 1, "it was trimmed"),
    ],
)
def test_the_exit_status_tells_whether_it_did_as_asked(flags, answer, method, status, words):
    with scripted(RUNNING | answer) as (url, methods), replay(url, *flags.split()) as process:
        streams = process.communicate(timeout=PATIENCE_S)
    assert (process.returncode, methods) == (status, [method])
    assert words in streams[status]
