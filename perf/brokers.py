"""Starts and stops the brokers under test, each on loopback and pinned to one CPU."""

import os
import re
import select
import shutil
import signal
import socket
import subprocess
import time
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
    """For each protocol, what the broker does with that protocol's scenarios' messages."""
    data_dir: Path | None = None
    login: str | None = None
    """`USER:PASSWORD`, if it needs one."""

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
        counts = Path(f"/proc/{self.pid}/io").read_text()
        return int(counts.partition("\nwrite_bytes:")[2].split()[0])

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
        """Returns the CPU time that all threads of the process have used."""
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        user, system = fields[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


@dataclass(frozen=True)
class Launcher:
    """Starts processes that `stack` stops, with their files in `directory`."""

    stack: ExitStack
    directory: Path
    cpu: int

    def serve(
        self, name: str, command: Sequence[str], port: int, env: Mapping[str, str] | None = None
    ) -> int:
        """Runs a server, waits until it listens on `port`, and returns its process id."""
        log = self.directory / f"{name}-{port}.log"
        pinned = ["taskset", "--cpu-list", str(self.cpu), *command]
        process = self.stack.enter_context(_running(pinned, log, env))
        deadline = time.monotonic() + START_TIMEOUT_S
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError), socket.create_connection((LOOPBACK, port), timeout=1):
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


def _free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server((LOOPBACK, 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in listeners]


def _find(program: str, *first_in: str) -> str:
    path = shutil.which(
        program, path=os.pathsep.join([*first_in, *os.get_exec_path(), "/usr/sbin"])
    )
    if path is None:
        raise NotInstalledError(f"{program} is not installed")
    return path


def _version(pattern: str, text: str) -> str:
    match = re.search(pattern, text)
    return match[1] if match else "(unknown version)"


def trifurca(launcher: Launcher, binary: Path, *flags: str, shards: int = 1) -> Broker:
    """Starts Trifurca, with its default settings but for `flags`."""
    [port] = _free_ports(1)
    data_dir = launcher.directory / "trifurca"
    command = [str(binary), "serve", "--listen", f"{LOOPBACK}:{port}", f"--shards={shards}"]
    command += ["--cpus", str(launcher.cpu), "--data-dir", str(data_dir), *flags]
    durability = {"mqtt": "none", "amqp": "synced to disk before each confirm"}
    pid = launcher.serve("trifurca", command, port)
    return Broker(
        "Trifurca", f"{shards} shard{'s' * (shards > 1)}", pid, port, durability, data_dir
    )


def mosquitto(launcher: Launcher) -> list[Broker]:
    """Starts Mosquitto twice, with Nagle's algorithm and without: either can be the faster."""
    program = _find("mosquitto")
    usage = subprocess.run([program, "-h"], capture_output=True, text=True, timeout=10, check=False)
    name = "Mosquitto " + _version(r"version (\S+)", usage.stdout)
    brokers = []
    for nodelay in ("false", "true"):
        [port] = _free_ports(1)
        config = launcher.directory / f"mosquitto-{port}.conf"
        config.write_text(
            f"listener {port} {LOOPBACK}\n"
            f"set_tcp_nodelay {nodelay}\n"
            "allow_anonymous true\n"
            "persistence false\n"
            "max_queued_messages 0\n"
            "max_inflight_messages 0\n"
            "sys_interval 0\n"
            "log_type error\n"
        )
        pid = launcher.serve("mosquitto", [program, "-c", str(config)], port)
        brokers.append(Broker(name, f"set_tcp_nodelay {nodelay}", pid, port, {"mqtt": "none"}))
    return brokers


def rabbitmq(launcher: Launcher) -> list[Broker]:
    """Starts a RabbitMQ node that shares nothing with any other, not even the port mapper."""
    # The script on Debian's PATH switches to the system's user and directories.
    program, epmd = _find("rabbitmq-server"), _find("epmd")
    if program == "/usr/sbin/rabbitmq-server":
        program = _find("rabbitmq-server", "/usr/lib/rabbitmq/bin")
    port, distribution_port, epmd_port = _free_ports(3)
    home = launcher.directory / "rabbitmq"
    home.mkdir(exist_ok=True)
    (home / "env.conf").touch()
    (home / "plugins").write_text("[].\n")
    (home / "rabbitmq.conf").write_text(
        f"listeners.tcp.1 = {LOOPBACK}:{port}\n"
        "tcp_listen_options.nodelay = true\n"
        "collect_statistics = none\n"
    )
    env = {
        "PATH": os.pathsep.join(os.get_exec_path()),
        "HOME": str(home),
        "LANG": "C.UTF-8",
        "ERL_EPMD_ADDRESS": LOOPBACK,
        "ERL_EPMD_PORT": str(epmd_port),
        "ERL_AFLAGS": "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
        "RABBITMQ_NODENAME": "perf@localhost",
        "RABBITMQ_DIST_PORT": str(distribution_port),
        "RABBITMQ_CONF_ENV_FILE": str(home / "env.conf"),
        "RABBITMQ_CONFIG_FILE": str(home / "rabbitmq.conf"),
        "RABBITMQ_ADVANCED_CONFIG_FILE": str(home / "advanced.config"),
        "RABBITMQ_ENABLED_PLUGINS_FILE": str(home / "plugins"),
        "RABBITMQ_MNESIA_BASE": str(home / "data"),
        "RABBITMQ_LOG_BASE": str(home / "log"),
        "RABBITMQ_PID_FILE": str(home / "pid"),
        # On one core, a scheduler that spins only takes time from the threads that do disk I/O.
        "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "+S 1:1 +stbt u +sbwt none +sbwtdcpu none "
        "+sbwtdio none",
    }
    launcher.serve("epmd", [epmd, "-address", LOOPBACK, "-port", str(epmd_port)], epmd_port, env)
    launcher.serve("rabbitmq", [program], port, env)
    log = "".join(path.read_text(errors="replace") for path in (home / "log").glob("*.log"))
    banner = (launcher.directory / f"rabbitmq-{port}.log").read_text(errors="replace")
    name = "RabbitMQ " + _version(r"RabbitMQ (\d\S*)", banner + log)
    durability = {"amqp": "durable classic queue; confirms without waiting for a sync"}
    pid = int((home / "pid").read_text())
    return [Broker(name, "classic queue", pid, port, durability, home / "data")]


PEERS = {"mosquitto": mosquitto, "rabbitmq": rabbitmq}
"""Each starts every configuration of one peer that is worth trying."""
