"""usage: chart.py RESULTS SVG. Draws the medians that a run of the benchmarks has left."""

import json
import sys
from pathlib import Path
from xml.sax.saxutils import escape

from living import EXEC
from starting import BESIDE_SRT, LARGE_START, START_CPU, START_IN_A_ROW, START_RATE

WIDTH, BARS_FROM, BAR_ROOM, ROW = 680, 190, 390, 24
STYLE = """
text { font: 13px system-ui, sans-serif; fill: #1f2328 }
.title { font-weight: 600 } .name { text-anchor: end }
.ours { fill: #0969da } .theirs { fill: #8c959f }
"""
SANDBOXES = {
    "stockade": "Stockade",
    "bubblewrap": "bubblewrap",
    "nsjail": "nsjail",
    "floor.c": "floor.c",
}
# Each panel's bars, as {contender: label}.
PANELS = {
    START_CPU: SANDBOXES,
    START_RATE: SANDBOXES,
    START_IN_A_ROW: SANDBOXES,
    BESIDE_SRT: {"stockade": "Stockade", "srt": "srt"},
    LARGE_START: {
        "stored codebase": "Stockade, stored codebase",
        "live directory": "Stockade, live directory",
        "bubblewrap": "bubblewrap",
    },
    EXEC: {"bare": "no jail", "stockade": "Stockade", "nsenter": "nsenter"},
}


def draw_panel(title, bars, top):
    """Each panel has its own scale, from zero, and its best bar first."""
    is_rate = title == START_RATE
    yield f'<text class="title" x="12" y="{top}">{escape(title)}</text>'
    for row, label in enumerate(sorted(bars, key=bars.get, reverse=is_rate), 1):
        y, length = top + row * ROW, BAR_ROOM * bars[label] / max(bars.values())
        amount = f"{bars[label]:,.0f}" if is_rate else f"{bars[label] * 1e3:.1f} ms"
        kind = "ours" if label.startswith("Stockade") else "theirs"
        yield f'<text class="name" x="{BARS_FROM - 8}" y="{y}">{escape(label)}</text>'
        box = f'x="{BARS_FROM}" y="{y - 13}" width="{length:.1f}" height="17"'
        yield f'<rect class="{kind}" {box}/>'
        yield f'<text x="{BARS_FROM + length + 6:.1f}" y="{y}">{amount}</text>'


def draw(results):
    shapes, top = [], ROW
    for title in filter(results.__contains__, PANELS):
        medians = results[title]
        bars = {label: medians[name] for name, label in PANELS[title].items() if name in medians}
        shapes += draw_panel(title, bars, top)
        top += (len(bars) + 2) * ROW - 8
    if not shapes:
        sys.exit("the last run had nothing to draw. Run: make bench chart")
    size = f'width="{WIDTH}" height="{top - ROW}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size}>\n<style>{STYLE}</style>'
    return "\n".join([head, f'<rect {size} fill="#fff"/>', *shapes, "</svg>\n"])


if __name__ == "__main__":
    if len(sys.argv) != 3 or not Path(sys.argv[1]).exists():
        sys.exit("there are no results to draw. Run: make bench chart")
    Path(sys.argv[2]).write_text(draw(json.loads(Path(sys.argv[1]).read_text())))
