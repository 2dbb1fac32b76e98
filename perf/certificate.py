"""A certificate for loopback, which the brokers show and the load generator trusts."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

from brokers import LOOPBACK, START_TIMEOUT_S, RunError, find


@dataclass(frozen=True)
class Certificate:
    """The PEM files of a self-signed certificate and of its key."""

    cert: Path
    key: Path


def issue(directory: Path) -> Certificate:
    """Makes one that lasts for a day."""
    made = Certificate(directory / "cert.pem", directory / "key.pem")
    command = [
        *(find("openssl"), "req", "-x509", "-nodes", "-days", "1", "-subj", "/CN=localhost"),
        *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"),
        *("-addext", f"subjectAltName=IP:{LOOPBACK},DNS:localhost"),
        *("-addext", "basicConstraints=critical,CA:FALSE"),
        *("-out", str(made.cert), "-keyout", str(made.key)),
    ]
    done = subprocess.run(command, capture_output=True, text=True, timeout=START_TIMEOUT_S)
    if done.returncode != 0:
        raise RunError(f"openssl made no certificate:\n{done.stderr}")
    return made
