"""How the report spells its figures."""

from collections.abc import Sequence

from comparison import runs
from comparison.runs import Sample
from comparison.scenarios import Figure

MIB = 1024 * 1024
NOT_MEASURED = "not measured"
UNITS = {Figure.RATE: "/s", Figure.P50: " µs", Figure.P99: " µs", Figure.CPU: " µs"}


def number(value: float) -> str:
    """Returns three significant digits, which is more than a run repeats to."""
    return f"{float(f'{value:.3g}'):,.0f}" if value >= 100 else f"{value:.3g}"


def quantity(value: float, figure: Figure) -> str:
    """Returns a figure with its unit."""
    return f"{value:.0%}" if figure is Figure.BUSY else number(value) + UNITS.get(figure, "")


def median(samples: Sequence[Sample], figure: Figure) -> str:
    """Returns the median, or nothing if the runs have no such figure."""
    return quantity(runs.median(samples, figure), figure) if runs.values(samples, figure) else ""


def spread(samples: Sequence[Sample], figure: Figure) -> str:
    """Returns the median and the range."""
    values = runs.values(samples, figure)
    extent = f" ({number(min(values))} to {number(max(values))})" if len(values) > 1 else ""
    return median(samples, figure) + extent


def lost(samples: Sequence[Sample]) -> str:
    """Returns the loss of all the runs."""
    values = runs.values(samples, Figure.LOST)
    return f"{sum(values):,.0f}" if values else ""


def reason(error: Exception) -> str:
    """Returns an error's last line, which is its cause, fit for a table's cell."""
    return (str(error).strip() or type(error).__name__).splitlines()[-1].replace("|", "/")
