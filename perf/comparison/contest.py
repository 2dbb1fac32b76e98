"""One scenario: its sides take turns, and are set beside each other."""

import json
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tables import markdown

from comparison import goals, runs, wording
from comparison.options import Options
from comparison.report import Section
from comparison.scenarios import Figure, Scenario
from comparison.sides import Side, entering
from comparison.wording import MIB, NOT_MEASURED

LARGE_PAYLOAD_BYTES = 1024
"""From this size on, a rate is given in bytes too."""


def _cells(scenario: Scenario, side: Side, peak_bytes: int | None) -> dict[str, str]:
    """Returns a side's row, by heading."""
    samples = side.samples
    rate = wording.spread(samples, Figure.RATE) or NOT_MEASURED
    cells = {"": side.label, scenario.rate_of.capitalize(): rate}
    if scenario.size >= LARGE_PAYLOAD_BYTES:
        bytes_per_s = runs.median(samples, Figure.RATE) * scenario.size if samples else None
        cells["MiB/s"] = wording.number(bytes_per_s / MIB) if bytes_per_s else ""
    latency = wording.median if scenario.goals[0].figure is Figure.RATE else wording.spread
    cells |= {
        "p50": latency(samples, Figure.P50),
        "p99": latency(samples, Figure.P99),
        "CPU per message": wording.median(samples, Figure.CPU),
        "Peak memory": f"{peak_bytes / MIB:,.0f} MiB" if peak_bytes else "",
        "Lost": wording.lost(samples),
        "Generator busy": wording.median(samples, Figure.BUSY),
    }
    if scenario.durable:
        cells["Bytes written per byte"] = wording.median(samples, Figure.WRITTEN)
    return cells | {"Durability": side.durability, "Notes": side.remark}


def _plot(options: Options, sides: Sequence[Side], svg: Path) -> str:
    """Draws each side's run with the median p99, and returns the Markdown that shows it."""
    svg.unlink(missing_ok=True)
    with tempfile.TemporaryDirectory(dir=options.temp_dir) as directory:
        files = []
        for index, side in enumerate(sides):
            results = [it.result for it in side.samples if it.result and it.result.delivery_ms]
            if results:
                result = sorted(results, key=lambda it: it.delivery_ms["p99"])[len(results) // 2]
                files.append(Path(directory, f"{index}.json"))
                label = side.label.replace("`", "")
                files[-1].write_text(json.dumps({**result.document, "label": label}))
        if not files:
            return "Nothing was delivered, so any latency is to the acknowledgement."
        command = [str(options.binary), "bench", "compare", "--svg", str(svg), *map(str, files)]
        done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != 0:
        return f"Latency was not drawn: {done.stderr.strip()}"
    return f"![Latency by percentile]({svg.name})"


def measure(scenario: Scenario, options: Options) -> Section:
    """Measures every side, and judges Trifurca."""
    with entering(options, scenario) as sides:
        # Taking turns spreads the machine's moods over all sides.
        for _ in range(options.repeats):
            for side in sides:
                side.take_turn(options, scenario)
        peaks = [it.broker.peak_resident_bytes() if it.broker and it.run else None for it in sides]
    rows = [_cells(scenario, side, peak) for side, peak in zip(sides, peaks, strict=True)]
    load = f"`trifurca bench --url {scenario.scheme()}://… {' '.join(scenario.arguments())}`"
    table = markdown(list(rows[0]), [list(row.values()) for row in rows])
    return Section(
        "\n\n".join([load, table, _plot(options, sides, options.report / f"{scenario.name}.svg")]),
        [goals.judge(scenario, goal, sides) for goal in scenario.goals],
        {
            side.label: {"role": side.role, "peak_bytes": peak, "runs": runs.raw(side.samples)}
            for side, peak in zip(sides, peaks, strict=True)
        },
        is_complete=all(side.samples for side in sides),
    )
