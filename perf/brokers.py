"""Starts, watches and stops the brokers under test, each pinned to its CPUs."""

import os
import select
import shutil
import signal
import socket
import subprocess
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

LOOPBACK = "127.0.0.1"
START_TIMEOUT_S = 90
STOP_TIMEOUT_S = 20
POLL_S = 0.005


class NotInstalledError(Exception):
    """A peer's program is missing."""


class RunError(Exception):
    """A broker or the load generator failed."""


@dataclass(frozen=True)
class Broker:
    """A running broker."""

    name: str
    variant: str
    pid: int
    port: int
    durability: Mapping[str, str]
    """For each protocol, what the broker does with a message that is meant to last."""
    data_dir: Path | None = None
    login: str | None = None
    """`USER:PASSWORD`, if it needs one."""
    host: str = LOOPBACK

    def resident_bytes(self) -> int:
        """Returns the memory that the process has resident now."""
        # Unlike the counters in `status`, which lag, this is summed from the page tables.
        pages = Path(f"/proc/{self.pid}/smaps_rollup").read_text()
        return int(pages.partition("\nRss:")[2].split()[0]) * 1024

    def peak_resident_bytes(self) -> int:
        """Returns the most memory that the process has had resident since it started."""
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024

    def written_bytes(self) -> int:
        """Returns how much the process has had written to the disk since it started."""
        return self._io_count("write_bytes")

    def read_bytes(self) -> int:
        """Likewise for what it has had read from the disk."""
        return self._io_count("read_bytes")

    def _io_count(self, name: str) -> int:
        counts = Path(f"/proc/{self.pid}/io").read_text()
        return int(counts.partition(f"\n{name}:")[2].split()[0])

    def kill(self) -> None:
        """Sends SIGKILL, and waits until the process is gone. Its data stays for the next one."""
        with open(os.pidfd_open(self.pid), "rb", buffering=0) as process:
            signal.pidfd_send_signal(process.fileno(), signal.SIGKILL)
            if not select.select([process], [], [], STOP_TIMEOUT_S)[0]:
                raise RunError(f"{self.name} outlived SIGKILL by {STOP_TIMEOUT_S} s")

    def disk_bytes(self) -> int:
        """Returns the space that its data takes on the disk."""
        total = 0
        for directory, _, names in os.walk(self.data_dir) if self.data_dir else ():
            for name in names:
                with suppress(FileNotFoundError):
                    total += Path(directory, name).stat().st_blocks * 512
        return total

    def cpu_time_s(self) -> float:
        """Returns the CPU time that all threads of the process and of its descendants have used."""
        ticks: dict[int, int] = {}
        children = defaultdict(list)
        for stat in Path("/proc").glob("[0-9]*/stat"):
            with suppress(OSError):
                pid, fields = int(stat.parent.name), stat.read_bytes().rpartition(b")")[2].split()
                # User and system time: its own, and that of the children that it has waited for.
                ticks[pid] = sum(map(int, fields[11:15]))
                children[int(fields[1])].append(pid)
        if self.pid not in ticks:
            raise RunError(f"{self.name} has exited")
        family = [self.pid]
        for pid in family:
            family += children[pid]
        return sum(ticks[pid] for pid in family) / os.sysconf("SC_CLK_TCK")


@dataclass(frozen=True)
class Launcher:
    """Starts processes that `stack` stops, with their files in `directory`."""

    stack: ExitStack
    directory: Path
    cpus: Sequence[int]
    host: str = LOOPBACK

    def serve(
        self, name: str, command: Sequence[str], port: int, env: Mapping[str, str] | None = None
    ) -> int:
        """Runs a server, waits until it listens on `port`, and returns its process id."""
        log = self.directory / f"{name}-{port}.log"
        pinned = ["taskset", "--cpu-list", cpu_list(self.cpus), *command]
        process = self.stack.enter_context(_running(pinned, log, env))
        deadline = time.monotonic() + START_TIMEOUT_S
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError), socket.create_connection((self.host, port), timeout=1):
                return process.pid
            time.sleep(POLL_S)
        raise RunError(f"{name} did not start:\n{log.read_text(errors='replace')[-2000:]}")


@contextmanager
def _running(
    command: Sequence[str], log: Path, env: Mapping[str, str] | None
) -> Iterator[subprocess.Popen[bytes]]:
    with log.open("wb") as output:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            cwd=log.parent,
            env=env,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(STOP_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def cpu_list(cpus: Sequence[int]) -> str:
    """Spells CPUs as an option takes them."""
    return ",".join(map(str, cpus))


def free_ports(count: int, host: str = LOOPBACK) -> list[int]:
    """Returns ports that nothing listens on."""
    with ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server((host, 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in listeners]


def find(program: str, *first_in: str) -> str:
    """Returns the path of a program."""
    path = shutil.which(
        program, path=os.pathsep.join([*first_in, *os.get_exec_path(), "/usr/sbin"])
    )
    if path is None:
        raise NotInstalledError(f"{program} is not installed")
    return path


def trifurca(launcher: Launcher, binary: Path, *flags: str, shards: int = 1) -> Broker:
    """Starts Trifurca, with its default settings but for `flags`."""
    host, data_dir = launcher.host, launcher.directory / "trifurca"
    [port] = free_ports(1, host)
    command = [str(binary), "serve", "--listen", f"{host}:{port}", f"--shards={shards}"]
    command += ["--cpus", cpu_list(launcher.cpus), "--data-dir", str(data_dir), *flags]
    durability = {
        "mqtt": "synced to disk before each PUBACK",
        "amqp": "synced to disk before each confirm",
        "kafka": "synced to disk before each response",
    }
    pid = launcher.serve("trifurca", command, port)
    variant = f"{shards} shard{'s' * (shards > 1)}"
    return Broker("Trifurca", variant, pid, port, durability, data_dir, host=host)
