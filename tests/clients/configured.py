"""A broker whose listeners are in a config file, and the commands that read such a file."""

import subprocess
from contextlib import contextmanager
from types import SimpleNamespace

from broker import BINARY, HOST, PATIENCE_S, scratch_directory
from secured import SecuredBroker


def trifurca(*arguments, **options):
    """Runs a command that needs no broker."""
    command = [BINARY, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S, **options)


def listener(terms=""):
    """The table of a listener on a free port."""
    return f'[[listener]]\naddress = "{HOST}:0"\n{terms}\n'


def at(port):
    """What a test's clients take for a broker."""
    return SimpleNamespace(port=port, address=f"{HOST}:{port}", url=f"http://{HOST}:{port}")


class ConfiguredBroker(SecuredBroker):
    """The first listener of `config` is the one that its `api` uses."""

    def __init__(self, directory, config, *flags, tls=False):
        self.config_file = directory / "trifurca.toml"
        self.config_file.write_text(config)
        super().__init__(directory, 2, "--config", self.config_file, *flags, tls=tls)

    def listen_flags(self):
        return []


@contextmanager
def running_configured(config, *flags, tls=False, files=None):
    """As `broker.running`. `files` are texts by name, to lie beside the config file."""
    with scratch_directory() as directory:
        for name, text in (files or {}).items():
            (directory / name).write_text(text)
        broker = ConfiguredBroker(directory, config, *flags, tls=tls)
        try:
            yield broker
        finally:
            broker.stop()
