"""Certificate authorities that last for one test run, and the files that they issue."""

import ssl
from pathlib import Path
from typing import NamedTuple

import trustme
from broker import HOST

SERVER_NAME = "localhost"
"""The one server name that every client can resolve. A client of `HOST` names no server."""


class Certificate(NamedTuple):
    """The PEM files of a certificate and of its key."""

    cert: Path
    key: Path


class Authority:
    """A new authority, whose own certificate is `file` in `directory`."""

    def __init__(self, directory, name="ca"):
        self._ca = trustme.CA(organization_unit_name=name)
        self._issued = 0
        self.file = directory / f"{name}.pem"
        self._ca.cert_pem.write_to_path(self.file)

    def server(self, *names):
        """A certificate for these host names and addresses, or else for the loopback ones."""
        return self._save(self._ca.issue_cert(*(names or (SERVER_NAME, HOST))))

    def client(self, common_name, **validity):
        """A certificate for a user. `validity` is `not_before` and `not_after`."""
        issued = self._ca.issue_cert("client.invalid", common_name=common_name, **validity)
        return self._save(issued)

    def context(self, certificate=None):
        """For a client that trusts this authority, and shows `certificate` if it is asked."""
        context = ssl.create_default_context(cafile=self.file)
        if certificate:
            context.load_cert_chain(*certificate)
        return context

    def _save(self, issued):
        self._issued += 1
        stem = self.file.with_name(f"{self.file.stem}-{self._issued}")
        files = Certificate(stem.with_suffix(".crt"), stem.with_suffix(".key"))
        issued.cert_chain_pems[0].write_to_path(files.cert)
        issued.private_key_pem.write_to_path(files.key)
        return files


def serve_flags(authority, *names):
    """Has `serve` show a new certificate of `authority`, and take its clients' certificates."""
    cert, key = authority.server(*names)
    return ["--tls-cert", cert, "--tls-key", key, "--tls-client-ca", authority.file]
