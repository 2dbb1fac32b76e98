"""The same small application on five Kafka clients, each run as a process of its own.

| Job | What it does |
|---|---|
| `produce TOPIC` | sends the `KEY:VALUE` lines of its input |
| `member TOPIC GROUP` | consumes in a group and commits, until SIGTERM |
| `seek TOPIC MS` | reads the first record at or after a time |
| `transact` | starts a transaction |

Each record that it reads is a line of JSON.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack
from pathlib import Path

import kafka_app
import pytest
from api_client import listed
from broker import BINARY, PATIENCE_S, lacking, wait_for

CLIENTS = [*kafka_app.CLIENTS, "kafkajs", "kcat"]
HERE = Path(__file__).parent
NODE_MODULES = BINARY.parents[1] / "node/node_modules"
ENVIRONMENT = os.environ | {"NODE_PATH": str(NODE_MODULES)}


def node(*arguments):
    if not shutil.which("node") or not NODE_MODULES.exists():
        lacking("install nodejs and npm, and use tests/run, which installs the Node clients")
    return ["node", *arguments]


def run_node_cases(file, **environment):
    """Runs a file of `node:test` cases, each of which must pass."""
    cases = HERE / file
    command, environment = node("--test-reporter=tap", cases), ENVIRONMENT | environment
    done = subprocess.run(
        command, env=environment, capture_output=True, text=True, timeout=PATIENCE_S
    )
    assert done.returncode == 0, done.stdout + done.stderr
    passed = re.findall(r"^ok \d+ - (.*)", done.stdout, re.M)
    assert passed == re.findall(r'^test\("(.*?)",', cases.read_text(), re.M)


def kcat(broker, *arguments):
    if not shutil.which("kcat"):
        lacking("install kcat")
    return ["kcat", "-b", broker.address, *arguments]


def _kcat_job(job, topic="", argument=""):
    options = [f"-X{name.replace('_', '.')}={value}" for name, value in kafka_app.OPTIONS.items()]
    return {
        "produce": ["-P", "-t", topic, "-K:"],
        "member": ["-Juq", *options, "-G", argument, topic],
        "read": ["-CJqe", "-t", topic, "-p0"],
        "seek": ["-CJq", "-t", topic, "-p0", "-c1", "-o", f"s@{argument}"],
        "transact": ["-P", "-t", "unused", "-Xtransactional.id=t"],
    }[job]


def command(client, broker, job, *arguments):
    arguments = [str(argument) for argument in arguments]
    if client == "kcat":
        return kcat(broker, *_kcat_job(job, *arguments))
    if client == "kafkajs":
        return node(HERE / "kafkajs_app.js", broker.address, job, *arguments)
    return [sys.executable, HERE / "kafka_app.py", client, broker.address, job, *arguments]


def attempt(*job, lines=()):
    options = {"env": ENVIRONMENT, "capture_output": True, "text": True, "timeout": PATIENCE_S}
    return subprocess.run(command(*job), input="".join(f"{it}\n" for it in lines), **options)


def run(*job, lines=()):
    """Does a job, which must succeed, and returns the records that it has read."""
    done = attempt(*job, lines=lines)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


class Member:
    """A running consumer in a group."""

    def __init__(self, client, broker, topic, group):
        self.records = []
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            command(client, broker, "member", topic, group),
            env=ENVIRONMENT,
            stdout=subprocess.PIPE,
            stderr=self._errors,
        )
        self._reader = threading.Thread(target=self._read)
        self._reader.start()

    def _read(self):
        with self.process.stdout as lines:
            for line in lines:
                self.records.append(json.loads(line))

    @property
    def payloads(self):
        return [record["payload"] for record in self.records]

    def stop(self):
        """Has it commit and leave."""
        self.process.terminate()
        status = self.process.wait(PATIENCE_S)
        self._errors.seek(0)
        assert status == 0, self._errors.read().decode()
        self._reader.join()

    def kill(self):
        self.process.kill()
        self.process.wait()
        self._reader.join()
        self._errors.close()


@pytest.fixture
def start_member():
    with ExitStack() as cleanup:

        def start(*arguments):
            member = Member(*arguments)
            cleanup.callback(member.kill)
            return member

        yield start


def group_report(broker, group):
    """A group as the API shows it, or nothing if there is none."""
    return next((it for it in listed(broker, "groups") if it["name"] == group), None)


def wait_until_stable(broker, group, members):
    def report():
        it = group_report(broker, group)
        return it and (it["state"], len(it["members"])) == ("stable", members) and it

    return wait_for(report, f"a stable group of {members}")


def wait_until_caught_up(broker, group):
    def lags():
        return {it["lag"] for it in group_report(broker, group)["partitions"]}

    wait_for(lambda: lags() == {0}, "the group to commit all that it has read")
