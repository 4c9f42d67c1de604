"""Draws each side's throughput as an SVG bar chart."""

from collections.abc import Iterator, Sequence
from html import escape

from tools.bench.figures import Comparison, number
from tools.bench.side import DIRECT, HAPROXY, NGINX, PENSTOCK

STYLES = {DIRECT: ("No limiter", "#c4c9d0"), PENSTOCK: ("Penstock", "#0b6bcb"),
          NGINX: ("nginx limit_req", "#5aa469"), HAPROXY: ("HAProxy stick table", "#e09f3e")}
FONT = 'font-family="sans-serif" font-size="12"'
WIDTH, BARS_LEFT, LONGEST_BAR, BAR_PITCH, GROUP_GAP, HEADER = 800, 220, 500, 14, 14, 68


def _text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{escape(words)}</text>'


def _bar(x: float, y: float, length: float, side: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{length:.0f}" height="{BAR_PITCH - 2}" fill="{STYLES[side][1]}"/>'


def _header() -> Iterator[str]:
    yield _text(BARS_LEFT, 22, "Requests a second; each group is scaled to its fastest side", 'font-weight="bold"')
    for index, (side, (name, _)) in enumerate(STYLES.items()):
        yield _bar(BARS_LEFT + 130 * index, 36, 12, side)
        yield _text(BARS_LEFT + 130 * index + 17, 46, name)


def _group(comparison: Comparison, top: int) -> Iterator[str]:
    rates = {side: comparison.typical(side) for side in comparison.runs}
    yield _text(BARS_LEFT - 10, top + len(rates) * BAR_PITCH / 2 + 3, comparison.title, 'text-anchor="end"')
    for index, (side, rate) in enumerate(rates.items()):
        length, y = LONGEST_BAR * rate / max(rates.values()), top + index * BAR_PITCH
        yield _bar(BARS_LEFT, y, length, side)
        yield _text(BARS_LEFT + length + 5, y + 10, number(rate), 'font-size="11"')


def draw(comparisons: Sequence[Comparison]) -> str:
    shapes, height = list(_header()), HEADER
    for comparison in comparisons:
        shapes += _group(comparison, height)
        height += len(comparison.runs) * BAR_PITCH + GROUP_GAP
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" {FONT}>',
        '<rect width="100%" height="100%" fill="white"/>', *shapes, "</svg>\n"])
