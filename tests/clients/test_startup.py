"""A broker that cannot start says how to fix that; one that can has a pinned thread per CPU."""

import errno
import json
import os
import re
import resource
import shutil
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import pytest
import seccomp
from broker import BINARY, HOST, PATIENCE_S, Broker
from parties import Mqtt

CPUS = sorted(os.sched_getaffinity(0))


def serve(data_dir, *flags, listen=f"{HOST}:0"):
    return [BINARY, "serve", "--listen", listen, "--data-dir", data_dir, *flags]


def refusal(command, status=1, **options):
    """The message of a broker that exits without serving."""
    result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S, **options)
    assert (result.returncode, result.stdout) == (status, ""), result.stderr
    assert "error:" in result.stderr and "panic" not in result.stderr
    return result.stderr


def test_a_second_broker_on_the_same_port_is_refused(own_broker, scratch):
    message = refusal(serve(scratch, listen=own_broker.address))
    assert f"port {own_broker.port} is in use" in message and "another port" in message


def test_a_second_broker_on_the_same_directory_is_refused(own_broker):
    message = refusal(serve(own_broker.data_dir))
    assert "in use by another broker" in message and "--data-dir" in message
    assert own_broker.create("queue", "unharmed")["name"] == "unharmed"


def test_a_lost_lane_is_refused_even_if_it_held_only_sessions(scratch):
    broker = Broker(scratch, 1)
    try:
        with Mqtt(broker, "kept") as client:
            client.subscribe("a")
    finally:
        broker.stop()
    shutil.rmtree(broker.data_dir / "lanes/0")
    message = refusal(serve(broker.data_dir, "--shards=1"))
    assert "lanes/0" in message and "missing" in message


def test_a_new_data_directory_is_private(own_broker):
    assert own_broker.data_dir.stat().st_mode & 0o777 == 0o700


def test_an_unwritable_directory_is_refused(scratch):
    # Not even root can create a directory below a file.
    (scratch / "file").touch()
    message = refusal(serve(scratch / "file/data"))
    assert f'cannot write to the data directory "{scratch}/file/data"' in message
    assert "--data-dir" in message


def test_too_little_memlock_names_the_limit(scratch):
    def limit():
        resource.setrlimit(resource.RLIMIT_MEMLOCK, (64 * 1024, 64 * 1024))

    message = refusal(serve(scratch), preexec_fn=limit)
    assert "64 KiB" in message and "ulimit -l" in message


@pytest.mark.parametrize("code", [errno.EPERM, errno.ENOSYS], ids=["blocked", "missing"])
def test_a_host_without_io_uring_names_the_settings(scratch, code):
    message = refusal(serve(scratch), preexec_fn=seccomp.without_io_uring(code))
    assert "kernel.io_uring_disabled" in message and "seccomp" in message


def test_a_file_system_without_direct_io_names_some_that_have_it(scratch):
    message = refusal(serve(scratch), preexec_fn=seccomp.without_direct_io())
    assert "O_DIRECT" in message and "ext4" in message


def test_a_listener_off_loopback_is_refused_before_it_binds(scratch):
    # The port is held here, so a broker that tried to bind would fail, and say so instead.
    with socket.create_server((HOST, 0)) as held:
        message = refusal(serve(scratch, listen=f"0.0.0.0:{held.getsockname()[1]}"))
    assert "--allow-anonymous" in message and "in use" not in message


@pytest.mark.parametrize(
    ("flag", "status", "advice"),
    [
        ("--cpus=many", 1, "such as 0,2-5"),
        ("--cpus=3-1", 1, "such as 0,2-5"),
        ("--cpus=99999", 1, f"choose from {CPUS}"),
        (f"--cpus={CPUS[0]},{CPUS[0]}", 1, "listed twice"),
        ("--shards=0", 2, "1..=256"),
        ("--shards=257", 2, "1..=256"),
    ],
)
def test_a_bad_placement_says_what_is_allowed(scratch, flag, status, advice):
    assert advice in refusal(serve(scratch, flag), status)


def test_a_broker_whose_disk_is_low_starts_and_says_so(scratch):
    command = serve(scratch, "--shards=1", "--disk-reserve=1000PiB")
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            address = process.stdout.readline().split()[2].decode()
            ask = [BINARY, "disk", "--json", f"--url=http://{address}"]
            disk = json.loads(subprocess.check_output(ask, timeout=PATIENCE_S))
        finally:
            process.terminate()
        assert process.stderr.read().count(b"disk space is low") == 1
    assert (process.returncode, disk["reserve_bytes"], disk["low"]) == (0, 1000 << 50, True)


@pytest.mark.parametrize("chosen", [False, True], ids=["by-default", "with-cpus"])
def test_each_cpu_gets_one_shard_thread_pinned_to_it(scratch, chosen):
    allowed = CPUS[:4]
    with subprocess.Popen(
        serve(scratch, *([f"--cpus={allowed[-1]}"] if chosen else [])),
        stdout=subprocess.PIPE,
        preexec_fn=lambda: os.sched_setaffinity(0, allowed),
    ) as process:
        try:
            assert process.stdout.readline().startswith(b"listening on")
            threads = []
            for task in Path(f"/proc/{process.pid}/task").iterdir():
                with suppress(FileNotFoundError, ProcessLookupError):
                    name = (task / "comm").read_text().strip()
                    threads.append((name, os.sched_getaffinity(int(task.name))))
        finally:
            process.kill()
    expected = allowed[-1:] if chosen else allowed
    shards = sorted(it for it in threads if re.fullmatch(r"shard-\d+", it[0]))
    assert shards == [(f"shard-{index}", {cpu}) for index, cpu in enumerate(expected)]


def test_a_shard_times_its_turns_and_its_commits(own_broker):
    def commits():
        shards = own_broker.api("GET", "status")["shards"]
        return sum(sum(shard["commits"]["counts"]) for shard in shards)

    own_broker.create("queue", "kept", "a")
    before, began_ns = commits(), time.monotonic_ns()
    busy_before_ns = own_broker.counter("busy_ns")
    with Mqtt(own_broker) as client:
        for _ in range(5):
            client.publish("a", b"")
    assert commits() >= before + 5
    busy_ns = own_broker.counter("busy_ns") - busy_before_ns
    assert 0 < busy_ns < (time.monotonic_ns() - began_ns) * own_broker.shards
