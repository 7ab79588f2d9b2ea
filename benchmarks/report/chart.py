"""An SVG of the ratios, as bars from 1× on a logarithmic axis, so that losses point left."""

import math
from collections.abc import Mapping, Sequence
from html import escape
from typing import NamedTuple

_WIDTH, _LEFT, _RIGHT, _ROW = 800, 330, 730, 22
# It paints its own background: a page's theme may differ from the one that the media query sees.
_STYLE = """
svg { font: 13px system-ui, sans-serif }
.page { fill: #ffffff } text { fill: #1f2328 } .head { font-weight: 600; font-size: 14px }
.grid { stroke: #d8dee4 } .even { stroke: #6e7781 }
.ahead { fill: #2f81f7 } .behind { fill: #e8833a }
@media (prefers-color-scheme: dark) {
  .page { fill: #0d1117 } text { fill: #e6edf3 } .grid { stroke: #30363d }
}
"""


class Bar(NamedTuple):
    label: str
    ratio: float


def draw(groups: Mapping[str, Sequence[Bar]]) -> str:
    values = [bar.ratio for bars in groups.values() for bar in bars]
    low = math.floor(math.log2(min(0.5, *values)))
    high = math.ceil(math.log2(max(2, *values)))

    def x(ratio: float) -> float:
        return round(_LEFT + (math.log2(ratio) - low) / (high - low) * (_RIGHT - _LEFT), 1)

    parts = []
    y = 0
    for heading, bars in groups.items():
        parts.append(_text(16, y + 30, heading, 'class="head"'))
        y += 42
        bottom = y + len(bars) * _ROW
        for power in range(low, high + 1):
            at = x(2**power)
            parts.append(_line(at, y, bottom, "grid" if power else "even"))
            parts.append(_text(at, bottom + 16, f"{2**power:g}×", 'text-anchor="middle"'))
        for label, ratio in bars:
            start, end = sorted((x(1), x(ratio)))
            parts += [
                _text(_LEFT - 12, y + 15, label, 'text-anchor="end"'),
                _box(start, y + 4, max(1, end - start), "ahead" if ratio >= 1 else "behind"),
                _text(_WIDTH - 16, y + 15, f"{ratio:.2f}×", 'text-anchor="end"'),
            ]
            y += _ROW
        y += 20
    size = f'width="{_WIDTH}" height="{y + 12}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {_WIDTH} {y + 12}">',
            "<title>Tensorwire's speed as a multiple of its peers'</title>",
            f"<style>{_STYLE}</style>",
            f'<rect class="page" {size} rx="6"/>',
            *parts,
            "</svg>\n",
        ]
    )


def _text(x: float, y: float, text: str, attributes: str = "") -> str:
    return f'<text x="{x}" y="{y}" {attributes}>{escape(text)}</text>'


def _line(x: float, top: float, bottom: float, kind: str) -> str:
    return f'<line class="{kind}" x1="{x}" x2="{x}" y1="{top}" y2="{bottom}"/>'


def _box(x: float, y: float, width: float, kind: str) -> str:
    return f'<rect class="{kind}" x="{x}" y="{y}" width="{width:.1f}" height="14"/>'
