"""Runs the broker under test as a real process, and talks to its admin API."""

import json
import os
import re
import signal
import subprocess
import tempfile
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

import pytest

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("TRIFURCA_BINARY", ROOT / "target/debug/trifurca"))
HOST = "127.0.0.1"
PATIENCE_S = 30

ONE_AND_EIGHT = pytest.mark.parametrize("broker", [1, 8], indirect=True, ids="{}-shards".format)
"""Narrows the `broker` fixture to the fewest and the most shards."""

_http = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def wait_for(condition, what):
    """Returns the first true value of `condition()`."""
    deadline = time.monotonic() + PATIENCE_S
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.01)
    return value


def lacking(advice):
    """Ends a test whose client is not installed: as a failure in CI, and else as a skip."""
    (pytest.fail if "CI" in os.environ else pytest.skip)(advice)


class Broker:
    """A broker on a free loopback port, with its data and its log in `directory`."""

    def __init__(self, directory, shards, *flags):
        self.flags = flags
        self.data_dir = directory / "data"
        self.log_file = directory / "broker.log"
        self.process = None
        self.port = 0
        self.start(shards)

    def start(self, shards):
        """Starts it, on the same port and data as before."""
        self.launch(shards)
        with self.process.stdout as stdout:
            ready = re.match(r"listening on (.*?) with", stdout.readline())
        assert ready, self.log
        self.ports = [int(address.rpartition(":")[2]) for address in ready[1].split(", ")]
        self.port = self.ports[0]

    def launch(self, shards, **options):
        """Starts its process, and does not wait for it to serve."""
        self.shards, command = shards, self.command(shards)
        with self.log_file.open("ab") as log:
            streams = {"stdout": subprocess.PIPE, "stderr": log, "text": True}
            self.process = subprocess.Popen(command, **streams, **options)

    def command(self, shards):
        command = [BINARY, "serve", *self.listen_flags(), "--data-dir", self.data_dir]
        return [*command, *self.flags, "--shards", str(shards)]

    def listen_flags(self):
        return ["--listen", self.address]

    def stop(self):
        """Stops it with SIGTERM, which must end in a clean exit."""
        self.process.send_signal(signal.SIGTERM)
        try:
            assert self.process.wait(PATIENCE_S) == 0, self.log
        finally:
            self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def restart(self, shards):
        """Kills it, and starts it again."""
        self.kill()
        self.start(shards)

    @property
    def address(self):
        return f"{HOST}:{self.port}"

    @property
    def url(self):
        return f"http://{self.address}"

    @property
    def log(self):
        return self.log_file.read_text()

    def api(self, method, path, body=None):
        """Calls `/api/v1/PATH`, and raises `HTTPError` on a refusal."""
        data = None if body is None else json.dumps(body).encode()
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(f"{self.url}/api/v1/{path}", data, headers, method=method)
        with _http.open(request, timeout=PATIENCE_S) as response:
            return json.loads(response.read() or "null")

    def create(self, kind, name, *filters, **settings):
        body = {"name": name, "filters": filters, **settings}
        return self.api("POST", f"namespaces/default/{kind}s", body)

    def show(self, kind, name):
        return self.api("GET", f"namespaces/default/{kind}s/{quote(name, safe='')}")

    def delete(self, kind, name):
        return self.api("DELETE", f"namespaces/default/{kind}s/{quote(name, safe='')}")

    def counter(self, name):
        """One of the status counters, summed over the shards."""
        return sum(shard[name] for shard in self.api("GET", "status")["shards"])

    def disk_bytes(self):
        du = subprocess.run(["du", "-sk", self.data_dir], capture_output=True)
        return int(du.stdout.split()[0]) * 1024

    def cli(self, *arguments, **options):
        """Runs a client command of the `trifurca` binary against it."""
        command = [BINARY, *arguments, "--url", self.url]
        return subprocess.run(command, capture_output=True, timeout=PATIENCE_S, **options)


@contextmanager
def scratch_directory():
    # Beside the binary rather than in /tmp, which is often in memory and has no direct I/O.
    with tempfile.TemporaryDirectory(prefix="test-", dir=BINARY.parent) as directory:
        yield Path(directory)


@contextmanager
def running(shards, *flags):
    """A broker with further flags of `serve`, which must be running at the end."""
    with scratch_directory() as directory:
        broker = Broker(directory, shards, *flags)
        try:
            yield broker
        finally:
            broker.stop()
