"""The report that perf/peers.py writes. How fast anything is does not matter here."""

import json
import os
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from broker import BINARY, ROOT

SYSTEM_PATH = "/usr/sbin"
"""Where the script looks besides the PATH."""

pytestmark = [
    pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="the script needs two CPUs"),
    pytest.mark.skipif(bool(shutil.which("flashmq", path=SYSTEM_PATH)), reason="FlashMQ is found"),
]


def compare(scratch, part):
    """Runs one part with Mosquitto as the only peer, and returns its status and the report."""
    options = f"--only {part} --without nats --repeats 1 --duration-s 0.3 --warmup-s 0.05"
    command = [sys.executable, ROOT / "perf/peers.py", "--binary", BINARY, *options.split()]
    command += ["--temp-dir", scratch / "data", "--report", scratch / "report"]
    done = subprocess.run(command, env={"PATH": scratch / "bin"}, capture_output=True, text=True)
    assert "Traceback" not in done.stderr, done.stderr
    return done.returncode, (scratch / "report/README.md").read_text()


def row(page, start):
    """The cells of the first row that starts so."""
    line = next(line for line in page.splitlines() if line.startswith(f"| {start}"))
    return [cell.strip() for cell in line.split("|")[1:-1]]


def test_a_comparison_marks_an_absent_peer_and_outlasts_a_later_run_of_another_part(scratch):
    (scratch / "data").mkdir()
    (scratch / "bin").mkdir()
    for program in ("taskset", "mosquitto"):
        found = shutil.which(program) or shutil.which(program, path=SYSTEM_PATH)
        (scratch / "bin" / program).symlink_to(found)

    status, page = compare(scratch, "mqtt-1-to-1")
    assert status == 1, "a peer was not measured"
    absent = row(page, "FlashMQ")
    assert (absent[1], absent[-1]) == ("not measured", "flashmq is not installed")

    sides = json.loads((scratch / "report/mqtt-1-to-1.json").read_text())["figures"]
    [peer] = [label for label in sides if label.startswith("Mosquitto")]
    ours, theirs = (sides[label]["runs"][0]["rate_per_s"] for label in ("Trifurca", peer))
    target = row(page, "MQTT QoS 0, 1 to 1")
    _, _, against, ratio, goal, result = target
    assert against.startswith(peer) and "FlashMQ: not measured" in against
    assert float(ratio.replace(",", "")) == pytest.approx(ours / theirs, rel=0.01)
    assert (goal, result) == ("≥ 3", "met" if ours >= 3 * theirs else "MISSED")
    assert row(page, "Bare echo")[1].endswith("/s")
    assert "(mqtt-1-to-1.svg)" in page
    ElementTree.parse(scratch / "report/mqtt-1-to-1.svg")

    status, page = compare(scratch, "disk")
    assert status == 0
    assert row(page, "MQTT QoS 0, 1 to 1") == target
    assert "## The bare disk" in page
    assert list((scratch / "data").iterdir()) == []
