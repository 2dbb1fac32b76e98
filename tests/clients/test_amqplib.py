"""amqplib, Node's AMQP client. The cases are in `amqplib.test.js`."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from broker import BINARY, PATIENCE_S, lacking

MODULES = BINARY.parents[1] / "node/node_modules"


def test_every_case_passes(broker):
    if not shutil.which("node") or not MODULES.exists():
        lacking("install nodejs and npm, and use tests/run, which installs amqplib")
    cases = Path(__file__).with_name("amqplib.test.js")
    result = subprocess.run(
        ["node", "--test-reporter=tap", cases],
        env=os.environ | {"NODE_PATH": str(MODULES), "AMQP_URL": f"amqp://{broker.address}"},
        capture_output=True,
        text=True,
        timeout=PATIENCE_S,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    passed = re.findall(r"^ok \d+ - (.*)", result.stdout, re.M)
    assert passed == re.findall(r'^test\("(.*?)",', cases.read_text(), re.M)
