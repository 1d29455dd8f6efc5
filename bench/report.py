"""The comparison as a Markdown table, and as a plot."""

import math
from collections.abc import Sequence
from html import escape

from bench.targets import Row

_WIDTH, _LEFT, _RIGHT, _TOP, _LINE = 820, 400, 690, 52, 24
_MET, _MISSED, _INK, _FAINT = "#2a7f62", "#c2410c", "#24292f", "#6e7781"


def table(rows: Sequence[Row]) -> str:
    lines = [["Work", "Agent", "Peer", "Ratio", "Target", "Met", "Requests (agent / peer)"], ["---"] * 7]
    for row in rows:
        target = row.target
        peer = "not measured" if row.other is None else _amount(target.figure, row.other)
        bound = _times(target.most, "g") if target.baseline else _amount(target.figure, target.most)
        lines.append(
            [
                target.work,
                _amount(target.figure, row.own),
                f"{target.peer}: {peer}" if target.baseline else "",
                "" if row.ratio is None else _times(row.ratio),
                bound if target.exact else f"≤ {bound}",
                {True: "yes", False: "**no**", None: ""}[row.met],
                " / ".join(f"{count:,.0f}" for count in row.requests if count is not None),
            ]
        )
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def plot(rows: Sequence[Row]) -> str:
    """A bar for each ratio, as a share of its target, so that one line marks every target."""
    bars = [(row, row.ratio) for row in rows if row.ratio is not None]
    span = min(3, max([1.25, *(math.ceil(4 * ratio / row.target.most) / 4 for row, ratio in bars)]))
    scale, bottom = (_RIGHT - _LEFT) / span, _TOP + _LINE * len(bars)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{bottom + 14}" '
        f'viewBox="0 0 {_WIDTH} {bottom + 14}" font-family="Helvetica, Arial, sans-serif" font-size="12">',
        "<title>The agent's cost as a ratio to its peers, against the targets</title>",
        '<rect width="100%" height="100%" fill="#fff"/>',
        _text(16, 24, "The agent's cost beside each peer's, drawn as a share of the target. Shorter is better.", _INK),
        _text(_LEFT + scale, _TOP - 10, "target", _FAINT, "middle"),
        _text(_RIGHT + 56, _TOP - 10, "ratio", _FAINT, "end"),
        _text(_WIDTH - 16, _TOP - 10, "target", _FAINT, "end"),
    ]
    for number, (row, ratio) in enumerate(bars):
        target, top, colour = row.target, _TOP + _LINE * number, _MET if row.met else _MISSED
        length = min(ratio / target.most, span) * scale
        parts += [
            _text(16, top + 16, f"{target.work} ({target.peer})".replace("`", ""), _INK),
            f'<rect x="{_LEFT}" y="{top + 5}" width="{length:.1f}" height="14" rx="2" fill="{colour}"/>',
            _text(_RIGHT + 56, top + 16, _times(ratio), colour, "end"),
            _text(_WIDTH - 16, top + 16, _times(target.most, "g"), _FAINT, "end"),
        ]
    parts.append(f'<path d="M{_LEFT + scale:.1f} {_TOP - 4}V{bottom + 2}" stroke="{_INK}" stroke-dasharray="3 3"/>')
    return "\n".join([*parts, "</svg>\n"])


def _amount(figure: str, value: float) -> str:
    if figure.endswith("seconds"):
        return f"{value:.2f} s" if value >= 1 else f"{value * 1000:.0f} ms"
    return f"{value:,.0f} MiB" if figure.endswith("_mib") else f"{value:,g}"


def _times(ratio: float, form: str = ".2f") -> str:
    return f"{ratio:{form}}\N{MULTIPLICATION SIGN}"


def _text(x: float, y: float, words: str, colour: str, anchor: str = "start") -> str:
    return f'<text x="{x:.1f}" y="{y}" fill="{colour}" text-anchor="{anchor}">{escape(words)}</text>'
