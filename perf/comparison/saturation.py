"""Latency against offered load, up to the load that each broker no longer keeps up with."""

from dataclasses import replace

from tables import markdown

from comparison import chart, runs, scenarios, wording
from comparison.options import Options
from comparison.report import Section
from comparison.runs import Sample
from comparison.scenarios import Figure
from comparison.sides import entering, shortened

BASE = "mqtt-latency"
RATES_PER_S = [thousands * 1000 for thousands in (10, 30, 100, 300, 1000, 2000, 4000, 8000, 16000)]
WINDOW = 8192
KEEPING_UP = 0.95
RUN_SHARE = 0.5
SVG = "saturation.svg"


def _keeps_up(sample: Sample, offered_per_s: int) -> bool:
    return sample.figures[Figure.RATE] >= KEEPING_UP * offered_per_s


def _cell(sample: Sample | None, offered_per_s: int) -> str:
    if sample is None:
        return ""
    if not _keeps_up(sample, offered_per_s):
        return f"saturated at {wording.median([sample], Figure.RATE)}"
    return f"{wording.median([sample], Figure.P50)}; {wording.median([sample], Figure.P99)}"


def measure(options: Options) -> Section:
    """Raises the rate step by step, and gives each side that has kept up so far a turn at it."""
    base, pace = replace(scenarios.read()[BASE], floor=None), shortened(options, RUN_SHARE)
    with entering(options, base) as sides:
        running = sides
        for rate in RATES_PER_S:
            for side in running:
                side.take_turn(pace, replace(base, shape=f"--rate {rate} --window {WINDOW}"))
            running = [it for it in running if it.samples and _keeps_up(it.samples[-1], rate)]
    curves = {it.label: dict(zip(RATES_PER_S, it.samples, strict=False)) for it in sides if it.run}
    rows = [
        [f"{rate:,}/s", *(_cell(curve.get(rate), rate) for curve in curves.values())]
        for rate in RATES_PER_S
        if any(rate in curve for curve in curves.values())
    ]
    text = [
        f"MQTT QoS 0, one to one, with at most {WINDOW:,} in flight. Each cell is p50 and p99 of"
        f" one run of {pace.duration_s:g} s. A broker is saturated when it delivers under"
        f" {KEEPING_UP:.0%} of what is offered. A peer has the configuration with the lower p50"
        " at the first rate.",
        markdown(["Offered", *curves], rows),
        *(f"{it.label}: {wording.NOT_MEASURED}: {it.remark}." for it in sides if not it.run),
    ]
    lines = {
        label: [(rate, it.figures[Figure.P99]) for rate, it in curve.items() if _keeps_up(it, rate)]
        for label, curve in curves.items()
    }
    if any(lines.values()):
        svg = chart.draw(lines, "Messages offered a second", "p99 in microseconds")
        (options.report / SVG).write_text(svg, encoding="utf-8")
        text.append(f"![p99 against offered load]({SVG})")
    figures = {
        "offered_per_s": RATES_PER_S,
        "runs": {it.label: runs.raw(it.samples) for it in sides},
    }
    return Section("\n\n".join(text), [], figures, is_complete=len(curves) == len(sides))
