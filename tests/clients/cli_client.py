"""Runs the `trifurca` command against a broker, and reads what it prints."""

import json
import os
import pty
import re
import select
import subprocess
import termios
from contextlib import contextmanager, suppress

from broker import BINARY, PATIENCE_S, wait_for

USAGE, NOT_FOUND, DENIED, CONFLICT, UNREACHABLE = range(2, 7)
"""The exit statuses that tell failures apart."""


class Shell:
    """Stands in for a broker in the functions here: runs commands at `url`, with `options`, and
    with `variables` as the only `TRIFURCA_*` ones."""

    def __init__(self, url, *options, **variables):
        self.url, self.options = url, options
        self.env = {key: value for key, value in os.environ.items() if "TRIFURCA_" not in key}
        self.env |= {f"TRIFURCA_{key.upper()}": str(value) for key, value in variables.items()}

    @classmethod
    def of(cls, broker, user):
        """That of a user who has set its login and its namespace's URL."""
        return cls(f"{broker.url}/{user.namespace}", user=user.name, password=user.password)

    def cli(self, *arguments, **options):
        command = [BINARY, *arguments, *self.options, "--url", self.url]
        return subprocess.run(
            command, capture_output=True, timeout=PATIENCE_S, env=self.env, **options
        )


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
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=getattr(broker, "env", None), **pipes) as process:
        try:
            assert process.stderr.readline().startswith(b"subscribed to")
            yield process
            assert process.wait(PATIENCE_S) == 0, process.stderr.read()
        finally:
            process.kill()


def fields(output):
    """A table of labels and values."""
    return dict(re.split(" {2,}", line, maxsplit=1) for line in output.decode().splitlines())


def failure(broker, *arguments, status=1, **options):
    """The message of a command that fails, and prints nothing else."""
    result = broker.cli(*arguments, text=True, **options)
    assert (result.returncode, result.stdout) == (status, ""), result.stderr
    assert result.stderr.startswith("error: ")
    return result.stderr


class Terminal(subprocess.Popen):
    """A command on a terminal. `screen` has all that it has written, as far as that is read."""

    def __init__(self, broker, *arguments):
        self._ours, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (24, 100))
        command = [BINARY, *arguments, "--url", broker.url]
        # A prompt opens the terminal that controls the process, so it needs this one as that.
        command = ["setsid", "--ctty", *command]
        env = getattr(broker, "env", os.environ) | {"TERM": "xterm"}
        super().__init__(command, stdin=theirs, stdout=theirs, stderr=theirs, env=env)
        os.close(theirs)
        self._written = b""

    def __exit__(self, *details):
        self.kill()
        os.close(self._ours)
        super().__exit__(*details)

    @property
    def screen(self):
        return self._written.decode(errors="replace")

    def _read(self):
        assert select.select([self._ours], [], [], PATIENCE_S)[0], self.screen
        self._written += os.read(self._ours, 65536)

    def wait_for(self, text):
        while text not in self.screen:
            self._read()

    def answer(self, prompt, secret):
        """Types a line once the command has asked for it and turned off the echo."""
        self.wait_for(prompt)
        wait_for(lambda: not termios.tcgetattr(self._ours)[3] & termios.ECHO, "no echo")
        os.write(self._ours, f"{secret}\n".encode())

    def finish(self):
        """Reads the rest, and returns the exit status."""
        # Reading fails once the command has closed its end.
        with suppress(OSError):
            while True:
                self._read()
        return self.wait(PATIENCE_S)
