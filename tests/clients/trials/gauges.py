"""What the broker holds of its host, and the rule by which that counts as flat."""

import re
from pathlib import Path
from statistics import median
from typing import NamedTuple

MIB = 1 << 20


class Sample(NamedTuple):
    memory_mib: float
    descriptors: int
    disk_mib: float

    @classmethod
    def of(cls, broker):
        process = Path(f"/proc/{broker.process.pid}")
        resident_kib = int(re.search(r"VmRSS:\s*(\d+)", (process / "status").read_text())[1])
        descriptors = len(list((process / "fd").iterdir()))
        # The ballast follows the data, so it would count each swing of that twice.
        ballast_bytes = sum(it.stat().st_size for it in broker.data_dir.glob("ballast"))
        return cls(resident_kib / 1024, descriptors, (broker.disk_bytes() - ballast_bytes) / MIB)

    def __str__(self):
        return (
            f"{self.memory_mib:.1f} MiB resident, {self.descriptors:g} descriptors, "
            f"{self.disk_mib:.1f} MiB on disk"
        )


ALLOWANCE = Sample(memory_mib=4, descriptors=4, disk_mib=48)
"""How far each may rise. Each of three lanes fills a segment of 16 MiB, and gives it back."""


class Trend(NamedTuple):
    """The medians of the middle and the last third of the samples. In the first, caches fill."""

    middle: Sample
    last: Sample

    @classmethod
    def of(cls, samples):
        third = len(samples) // 3
        thirds = samples[-2 * third : -third], samples[-third:]
        return cls(*(Sample(*map(median, zip(*it, strict=True))) for it in thirds))

    def rising(self):
        """The names of the gauges that are not flat."""
        gauges = zip(Sample._fields, self.middle, self.last, ALLOWANCE, strict=True)
        return [name for name, middle, last, allowance in gauges if last > middle + allowance]
