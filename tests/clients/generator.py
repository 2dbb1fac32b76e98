"""Runs the load generator for a counted number of messages."""

import json
import os
import subprocess

from broker import BINARY, PATIENCE_S

MESSAGES = 300


def bench(url, options=""):
    command = [BINARY, "bench", "--json", "--output", os.devnull, "--no-spin", "--url", url]
    command += ["--messages", str(MESSAGES), *options.split()]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S)


def delivered(url, options="", copies=1):
    """The result of a run in which each message must come `copies` times, and in order."""
    done = bench(url, options)
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    counts = result["counts"]
    assert (counts["published"], counts["received"]) == (MESSAGES, MESSAGES * copies)
    assert (counts["lost"], counts["duplicated"], counts["reordered"]) == (0, 0, 0)
    return result


def refusal(url, options=""):
    """What the generator says of a run that must fail."""
    done = bench(url, options)
    assert done.returncode in (1, 2), done.stderr
    return done.stderr
