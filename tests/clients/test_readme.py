"""The README's transcript works as printed."""

import os
import re
import shutil
import subprocess

from broker import BINARY, PATIENCE_S, ROOT, lacking

PACKAGES = {"mosquitto_pub": "mosquitto-clients", "kcat": "kcat", "amqp-consume": "amqp-tools"}


def test_the_transcript_prints_what_it_shows(own_broker):
    if missing := [package for tool, package in PACKAGES.items() if not shutil.which(tool)]:
        lacking(f"install {', '.join(missing)}")

    (transcript,) = re.findall(r"```console\n(.*?)```", (ROOT / "README.md").read_text(), re.S)
    lines = transcript.splitlines()
    script = "\n".join(line.removeprefix("$ ") for line in lines if line.startswith("$ "))
    script = script.replace("4110", str(own_broker.port))
    script = script.replace("$PWD/target/release", str(BINARY.parent))
    # Unlike subprocess's own timeout, this one also ends the clients that the shell has started.
    result = subprocess.run(
        ["timeout", str(PATIENCE_S), "bash", "-e", "-c", script],
        env=os.environ | {"TRIFURCA_URL": own_broker.url},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert result.stdout.splitlines() == [line for line in lines if not line.startswith("$ ")]
    assert result.returncode == 0
