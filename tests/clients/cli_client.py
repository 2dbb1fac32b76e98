"""Runs the `trifurca` command against a broker, and reads what it prints."""

import json
import os
import pty
import re
import subprocess
import termios
from contextlib import contextmanager, suppress

from broker import BINARY, PATIENCE_S


def run(broker, *arguments, **options):
    """The output of a command that succeeds."""
    result = broker.cli(*arguments, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def run_line(broker, line):
    return run(broker, *line.split())


def run_json(broker, *arguments):
    return [json.loads(line) for line in run(broker, *arguments, "--json").splitlines()]


def rows(output):
    return [line.split() for line in output.decode().splitlines()]


@contextmanager
def consuming(broker, *arguments):
    """A `consume` that has subscribed, and that ends with status 0."""
    command = [BINARY, "consume", *arguments, "--url", broker.url]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            assert process.stderr.readline().startswith(b"subscribed to")
            yield process
            assert process.wait(PATIENCE_S) == 0, process.stderr.read()
        finally:
            process.kill()


def fields(output):
    """A table of labels and values."""
    return dict(re.split(" {2,}", line, maxsplit=1) for line in output.decode().splitlines())


def failure(broker, *arguments, status=1):
    """The message of a command that fails, and prints nothing else."""
    result = broker.cli(*arguments, text=True)
    assert (result.returncode, result.stdout) == (status, ""), result.stderr
    assert result.stderr.startswith("error: ")
    return result.stderr


def on_terminal(url, *arguments):
    """All that a command which succeeds writes to a terminal."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    command, environment = [BINARY, *arguments, "--url", url], os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=environment) as process:
        os.close(theirs)
        screen = b""
        # Reading fails once the command has closed its end.
        with suppress(OSError):
            while chunk := os.read(ours, 65536):
                screen += chunk
        os.close(ours)
    assert process.returncode == 0, screen
    return screen.decode()
