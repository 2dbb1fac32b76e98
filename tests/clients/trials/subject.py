"""The broker on trial."""

import shutil
import socket
import tempfile
from contextlib import contextmanager
from pathlib import Path

from broker import BINARY, HOST, Broker


class Subject(Broker):
    """A broker whose port stays reserved while it is down, since its clients go on dialling."""

    def __init__(self, directory, shards, *flags):
        self.directory = directory
        self.reservation = socket.socket()
        self.reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.reservation.bind((HOST, 0))
        super().__init__(directory, shards, "--group-join-delay=0s", "--spin-us=0", *flags)

    def listen_flags(self):
        return ["--listen", f"{HOST}:{self.reservation.getsockname()[1]}"]

    def check(self):
        """It is running, and has logged no error in any of its lives."""
        errors = [line for line in self.log.splitlines() if "ERROR" in line or "error:" in line]
        assert self.process.poll() is None and not errors, (self.process.returncode, errors)


@contextmanager
def on_trial(shards, *flags):
    """A broker in a new directory, which is kept if the block fails."""
    directory = Path(tempfile.mkdtemp(prefix="trial-", dir=BINARY.parent))
    broker = Subject(directory, shards, *flags)
    try:
        yield broker
        broker.check()
        broker.stop()
    except BaseException as error:
        error.add_note(f"The data, the log and the history are in {directory}")
        raise
    finally:
        broker.kill()
        broker.reservation.close()
    shutil.rmtree(directory)
