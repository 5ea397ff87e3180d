"""The results of --sweep as one HTML page, with no script and no outside resource."""

import json
import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from html import escape
from pathlib import Path

from .results import COLUMNS, Result, cells, duration, rows
from .sweep import PLACEMENTS

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")
DASHES = {"compact": "none", "spread": "6 4"}
# A chart's size, and the edges of the area that it plots in.
WIDTH, HEIGHT = 900, 360
LEFT, RIGHT, TOP, BOTTOM = 80, 860, 56, 316
STYLE = """
body { font: 15px/1.45 sans-serif; color: #222; max-width: 960px; margin: 2em auto; padding: 0 1em }
h2 { margin: 1.5em 0 0 }
p { margin: .4em 0 }
svg { width: 100%; font-size: 12px }
table { border-collapse: collapse; font-size: 13px }
th, td { padding: 2px 14px 2px 0; text-align: left; vertical-align: top }
pre { white-space: pre-wrap; overflow-wrap: anywhere; font-size: 11px }
summary { cursor: pointer }
.warning { color: #b00020 }
"""


@dataclass
class Sweep:
    """All that the page shows, which it also holds as JSON."""

    # The machine, the commit and the like, each under its heading.
    facts: dict[str, str]
    landmarks: dict[str, int]
    # How many results there are when the sweep has run to its end.
    planned: int
    quick: bool
    problems: list[str] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)


def text(x: float, y: float, words: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def line(points: Iterable[tuple[float, float]], colour: str, style: str = "") -> str:
    path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    return f'<polyline points="{path}" fill="none" stroke="{colour}" {style}/>'


class Axes:
    """Workers and time, both logarithmic. The axis of time begins and ends on round numbers."""

    def __init__(self, counts: list[int], least_ns: float, most_ns: float) -> None:
        self.counts = counts
        powers = range(math.floor(math.log10(least_ns)) - 1, math.ceil(math.log10(most_ns)) + 2)
        steps = (1, 2, 5) if most_ns / least_ns < 300 else (1,)
        marks = [step * 10.0**power for power in powers for step in steps]
        self.low = max(mark for mark in marks if mark < least_ns)
        self.high = min(mark for mark in marks if mark > most_ns)
        self.marks = [mark for mark in marks if self.low <= mark <= self.high]

    def x(self, workers: int) -> float:
        return LEFT + 12 + (RIGHT - LEFT - 24) * math.log(workers, max(2, self.counts[-1]))

    def y(self, ns: float) -> float:
        return BOTTOM - (BOTTOM - TOP) * math.log(ns / self.low, self.high / self.low)

    def draw(self, landmarks: dict[str, int]) -> list[str]:
        shapes = [text((LEFT + RIGHT) / 2, HEIGHT - 6, "workers")]
        for mark in self.marks:
            number, unit = duration(mark).split()
            shapes.append(line([(LEFT, self.y(mark)), (RIGHT, self.y(mark))], "#e4e4e4"))
            shapes.append(text(LEFT - 8, self.y(mark) + 4, f"{float(number):g} {unit}", "end"))
        # A label that would touch the one on its right is left out.
        taken = math.inf
        for count in reversed(self.counts):
            if taken - self.x(count) >= 26:
                taken = self.x(count)
                shapes.append(text(taken, BOTTOM + 18, str(count)))
        # Where several levels have one size, as on a machine of one node, the largest names it.
        names = {count: name for name, count in landmarks.items() if count <= self.counts[-1]}
        taken, raised = -math.inf, False
        for count, name in sorted(names.items()):
            raised = not raised and self.x(count) - taken < 60
            taken = self.x(count)
            shapes.append(line([(taken, TOP), (taken, BOTTOM)], "#bbb"))
            shapes.append(text(taken, TOP - (19 if raised else 6), name))
        return shapes


def chart(results: list[Result], landmarks: dict[str, int], colours: dict[str, str]) -> str:
    timed = [result for result in results if result.get("min_ns_per_op")]
    if not timed:
        return "<p>No system has a result.</p>"
    axes = Axes(
        sorted({result["workers"] for result in results}),
        min(result["min_ns_per_op"] for result in timed),
        max(result["max_ns_per_op"] for result in timed),
    )
    shapes = axes.draw(landmarks)
    legend = LEFT
    for system in dict.fromkeys(result["system"] for result in timed):
        colour = colours[system]
        shapes.append(f'<circle cx="{legend + 5}" cy="14" r="5" fill="{colour}"/>')
        shapes.append(text(legend + 15, 18, system, "start"))
        legend += 30 + 7 * len(system)
        for placement in PLACEMENTS:
            series = [r for r in timed if r["system"] == system and placement in r["placements"]]
            series.sort(key=lambda result: result["workers"])
            points = [(axes.x(r["workers"]), axes.y(r["ns_per_op"])) for r in series]
            style = f'stroke-width="2" stroke-dasharray="{DASHES[placement]}"'
            shapes.append(line(points, colour, style))
            for result, (x, y) in zip(series, points, strict=True):
                ends = (result["min_ns_per_op"], result["max_ns_per_op"])
                tip = f"{system}, {result['workers']} {placement}: {duration(result['ns_per_op'])}"
                shapes += [
                    line([(x, axes.y(ns)) for ns in ends], colour),
                    f'<circle cx="{x:.1f}" cy="{y:.1f}" r="3" stroke="{colour}"'
                    f' fill="{colour if placement == "compact" else "#fff"}">'
                    f"<title>{escape(tip)}</title></circle>",
                ]
    for at, placement in zip((RIGHT - 190, RIGHT - 85), PLACEMENTS, strict=True):
        style = f'stroke-width="2" stroke-dasharray="{DASHES[placement]}"'
        shapes.append(line([(at, 14), (at + 28, 14)], "#555", style))
        shapes.append(text(at + 34, 18, placement, "start"))
    return "\n".join([f'<svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img">', *shapes, "</svg>"])


def table_row(items: Iterable[str], tag: str = "td") -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(item)}</{tag}>" for item in items) + "</tr>"


def figures(results: list[Result]) -> str:
    lines = [table_row(["Workers", "Placement", *COLUMNS], "th")]
    for row in rows(results).values():
        place = [str(row[0]["workers"]), ", ".join(row[0]["placements"])]
        lines += [table_row([*(place if r is row[0] else ["", ""]), *cells(r, row)]) for r in row]
    return "\n".join(["<details><summary>Figures</summary><table>", *lines, "</table></details>"])


def warnings(sweep: Sweep) -> list[str]:
    found = []
    if sweep.quick:
        found.append("This was a run with --quick: it checks checksums, and its times mean little.")
    if len(sweep.results) < sweep.planned:
        found.append(f"Unfinished: these are {len(sweep.results)} of {sweep.planned} results.")
    missing = {f"{r['system']} is missing: {r['missing']}" for r in sweep.results if "missing" in r}
    return [*found, *sorted(missing), *sweep.problems]


def page(sweep: Sweep) -> str:
    systems = dict.fromkeys(result["system"] for result in sweep.results)
    colours = {system: COLOURS[at % len(COLOURS)] for at, system in enumerate(systems)}
    versions = {r["system"]: r["version"] for r in sweep.results if "version" in r}
    parts = [
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8"/>',
        '<meta name="viewport" content="width=device-width"/>',
        f"<title>millrace benchmark sweep</title><style>{STYLE}</style></head><body>",
        "<h1>millrace benchmark sweep</h1><table>",
        *(table_row(entry) for entry in (*sweep.facts.items(), *versions.items())),
        "</table>",
        *(f'<p class="warning">{escape(warning)}</p>' for warning in warnings(sweep)),
        "<p>Each chart shows wall time divided by the operations of all workers together, so lower"
        " is better. A point is a median, and its bar goes from the fastest run to the slowest."
        " <em>Compact</em> fills an L3 group, then a node, then a socket. <em>Spread</em> takes"
        " turns among them. Both use every core before a second CPU of any.</p>",
    ]
    by_workload: dict[str, list[Result]] = {}
    for result in sweep.results:
        by_workload.setdefault(f"{result['workload']}, {result['mode']}", []).append(result)
    for name, results in by_workload.items():
        unit = next((f": time per {r['op']}" for r in results if "op" in r), "")
        parts.append(f"<h2>{escape(name + unit)}</h2>")
        parts += [chart(results, sweep.landmarks, colours), figures(results)]
    parts += [
        "<h2>Raw results</h2><details><summary>JSON</summary>",
        f'<pre id="json">{escape(json.dumps(asdict(sweep)), quote=False)}</pre>',
        "</details></body></html>\n",
    ]
    return "\n".join(parts)


def write(sweep: Sweep, path: Path) -> None:
    # A word of the command line need not be UTF-8.
    path.write_bytes(page(sweep).encode(errors="backslashreplace"))
