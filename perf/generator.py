"""Runs `trifurca bench`, and reads its result."""

import json
import subprocess
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

from brokers import RunError

RUN_TIMEOUT_S = 300


@dataclass(frozen=True)
class Result:
    """One run's figures, which docs/bench.md explains."""

    published_per_s: int
    received_per_s: int
    busy: float
    counts: Mapping[str, int]
    delivery_ms: Mapping[str, float]
    """Latency by percentile: p50, p99, max and so on. It is empty without a consumer."""
    acknowledgement_ms: Mapping[str, float]
    document: Mapping[str, Any]
    """All that was printed."""

    @classmethod
    def parse(cls, output: str) -> Self:
        """Reads what `--json` prints."""
        document = json.loads(output)
        return cls(
            published_per_s=document["published_per_s"],
            received_per_s=document["received_per_s"],
            busy=document["generator_busy_fraction"],
            counts=document["counts"],
            delivery_ms=_percentiles_ms(document["end_to_end_latency"]),
            acknowledgement_ms=_percentiles_ms(document["acknowledgement_latency"]),
            document=document,
        )


def _percentiles_ms(latency: Mapping[str, Any] | None) -> dict[str, float]:
    return {name: ns / 1e6 for name, ns in latency["percentiles_ns"].items()} if latency else {}


@contextmanager
def generating(
    command: Sequence[str], timeout_s: float = RUN_TIMEOUT_S
) -> Iterator[subprocess.Popen[str]]:
    """Runs the load generator, until the end of the block or of its time."""
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True) as process:
        deadline = threading.Timer(timeout_s, process.kill)
        deadline.start()
        try:
            yield process
        finally:
            deadline.cancel()
            process.kill()


def finish(process: subprocess.Popen[str]) -> Result:
    """Waits for the end of a run, which must succeed."""
    output, log = process.communicate()
    if process.returncode != 0:
        what = "failed" if process.returncode > 0 else "was killed, or ran out of time"
        raise RunError(f"the load generator {what}:\n{log}")
    return Result.parse(output)


def run(command: Sequence[str], timeout_s: float = RUN_TIMEOUT_S) -> Result:
    """Runs the load generator to its end."""
    with generating(command, timeout_s) as process:
        return finish(process)
