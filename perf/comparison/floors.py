"""The disk's floor by the size of a commit. Each scenario has its own floor beside it."""

import statistics

from tables import markdown

from comparison.disk import SEQUENTIAL_WRITE_BYTES, Disk
from comparison.options import Options
from comparison.report import Section
from comparison.wording import MIB, number

COMMIT_KIB = [4, 64, 1024]
RUN_SHARE = 0.25


def measure(options: Options) -> Section:
    """Writes with no broker, each size in turn."""
    duration_s = options.duration_s * RUN_SHARE
    commits_per_s: dict[int, list[float]] = {kib: [] for kib in COMMIT_KIB}
    sequential_bytes_per_s = []
    with options.launching() as launcher:
        disk = Disk(launcher)
        for _ in range(options.repeats):
            for kib, rates in commits_per_s.items():
                rates.append(disk.commits_per_s(kib * 1024, duration_s))
            sequential_bytes_per_s.append(disk.sequential_bytes_per_s(duration_s))
    rows = []
    for kib, rates in commits_per_s.items():
        rate = statistics.median(rates)
        rows.append([f"{kib:,} KiB and a sync", number(1e6 / rate), number(rate * kib / 1024)])
    rate = statistics.median(sequential_bytes_per_s) / SEQUENTIAL_WRITE_BYTES
    mib = SEQUENTIAL_WRITE_BYTES // MIB
    rows.append([f"{mib} MiB, with one sync at the end", number(1e6 / rate), number(rate * mib)])
    return Section(
        markdown(["Direct writes over a written file", "µs for each", "MiB/s"], rows),
        figures={"commits_per_s": commits_per_s, "sequential_bytes_per_s": sequential_bytes_per_s},
    )
