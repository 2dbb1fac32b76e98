"""Draws lines on two logarithmic axes, as SVG."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from itertools import cycle
from typing import Self

WIDTH, HEIGHT = 800, 400
LEFT, RIGHT, TOP, BOTTOM = 90, 590, 20, 350
COLOURS = ["#0072b2", "#56b4e9", "#d55e00", "#009e73", "#cc79a7", "#e69f00"]
"""Okabe and Ito's, which colour-blind readers can tell apart."""
LEGEND_STEP = 20


@dataclass(frozen=True)
class _Axis:
    """Maps whole powers of ten to pixels."""

    powers: range
    start: int
    end: int

    @classmethod
    def around(cls, values: Sequence[float], start: int, end: int) -> Self:
        low, high = math.floor(math.log10(min(values))), math.ceil(math.log10(max(values)))
        return cls(range(low, max(high, low + 1) + 1), start, end)

    def at(self, value: float) -> float:
        share = (math.log10(value) - self.powers[0]) / (len(self.powers) - 1)
        return round(self.start + share * (self.end - self.start), 1)

    def ticks(self) -> Iterator[tuple[float, str]]:
        return ((self.at(10**power), f"{10**power:,}") for power in self.powers)


def _text(x: float, y: float, text: str, attributes: str) -> str:
    return f'<text x="{x}" y="{y}" {attributes}>{escape(text)}</text>'


def draw(lines: Mapping[str, Sequence[tuple[float, float]]], x_title: str, y_title: str) -> str:
    """Returns a chart with a line for each label. There must be a point, and all be positive."""
    xs, ys = zip(*(point for points in lines.values() for point in points), strict=True)
    across, up = _Axis.around(xs, LEFT, RIGHT), _Axis.around(ys, BOTTOM, TOP)
    centred = 'text-anchor="middle"'
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{HEIGHT}"'
        ' font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        _text((LEFT + RIGHT) / 2, HEIGHT - 10, x_title, centred),
        _text(-(TOP + BOTTOM) / 2, 16, y_title, f'{centred} transform="rotate(-90)"'),
    ]
    for x, label in across.ticks():
        parts.append(f'<path d="M{x} {TOP}V{BOTTOM}" stroke="#ddd"/>')
        parts.append(_text(x, BOTTOM + 18, label, centred))
    for y, label in up.ticks():
        parts.append(f'<path d="M{LEFT} {y}H{RIGHT}" stroke="#ddd"/>')
        parts.append(_text(LEFT - 6, y + 4, label, 'text-anchor="end"'))
    for row, ((label, points), colour) in enumerate(zip(lines.items(), cycle(COLOURS)), 1):
        pixels = [(across.at(x), up.at(y)) for x, y in points]
        path = " ".join(f"{x},{y}" for x, y in pixels)
        parts.append(f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="2"/>')
        parts += [f'<circle cx="{x}" cy="{y}" r="3" fill="{colour}"/>' for x, y in pixels]
        parts.append(_text(RIGHT + 20, TOP + row * LEGEND_STEP, label, f'fill="{colour}"'))
    return "\n".join([*parts, "</svg>\n"])
