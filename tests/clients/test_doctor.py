"""`trifurca doctor` finds what the host lacks, says what to change, and leaves nothing behind."""

import errno
import json
import resource
import tempfile

import pytest
import seccomp
from broker import wait_for
from configured import trifurca

CHECKS = ["kernel", "memlock", "open_files", "io_uring", "direct_io", "sync_latency", "disk_space"]


def doctor(data_dir, *flags, **options):
    """The exit code, and the checks by name."""
    result = trifurca("doctor", "--json", "--data-dir", data_dir, *flags, **options)
    report = json.loads(result.stdout)
    assert report["ok"] == (result.returncode == 0)
    return result.returncode, {check["name"]: check for check in report["checks"]}


def limited(which, limit):
    return lambda: resource.setrlimit(which, (limit, limit))


def test_a_fit_host_passes_and_nothing_is_left(scratch):
    code, checks = doctor(scratch / "not/yet")
    assert (code, list(checks), list(scratch.iterdir())) == (0, CHECKS, [])
    assert checks["direct_io"]["verdict"] == checks["io_uring"]["verdict"] == "ok"
    assert "median" in checks["sync_latency"]["found"]


def test_it_reads_the_config_file_and_runs_beside_a_broker(own_broker, scratch):
    (scratch / "a.toml").write_text(f'data_dir = "{own_broker.data_dir}"\nshards = 3')
    wait_for((own_broker.data_dir / "ballast").exists, "the last of the broker's own files")
    before = sorted(own_broker.data_dir.iterdir())
    result = trifurca("doctor", "--config", scratch / "a.toml")
    assert result.returncode == 0 and sorted(own_broker.data_dir.iterdir()) == before
    assert "3 shards" in result.stdout and str(own_broker.data_dir) in result.stdout


@pytest.mark.parametrize(
    ("host", "check", "verdict", "fix"),
    [
        (seccomp.without_io_uring(errno.EPERM), "io_uring", "failure", "seccomp"),
        (seccomp.without_direct_io(), "direct_io", "failure", "ext4"),
        (limited(resource.RLIMIT_MEMLOCK, 64 * 1024), "memlock", "failure", "LimitMEMLOCK"),
        (limited(resource.RLIMIT_NOFILE, 1024), "open_files", "warning", "LimitNOFILE"),
    ],
    ids=["io_uring", "direct_io", "memlock", "open_files"],
)
def test_what_is_lacking_comes_with_its_fix(scratch, host, check, verdict, fix):
    code, checks = doctor(scratch, preexec_fn=host)
    assert (code, checks[check]["verdict"]) == (int(verdict == "failure"), verdict)
    assert fix in checks[check]["fix"] and list(scratch.iterdir()) == []
    printed = trifurca("doctor", "--data-dir", scratch, preexec_fn=host).stdout
    assert verdict.upper() in printed and f"fix: {checks[check]['fix']}" in printed


def test_a_directory_in_memory_and_a_low_disk_are_warnings():
    with tempfile.TemporaryDirectory(dir="/dev/shm") as directory:
        code, checks = doctor(directory, "--disk-reserve=1000PiB")
    assert (code, checks["direct_io"]["verdict"]) == (0, "warning")
    assert checks["disk_space"]["verdict"] == "warning" and "sync_latency" not in checks
