"""Fills the marked part of docs/performance.md, and draws its chart, from saved results."""

import json
import math
from html import escape
from pathlib import Path

from .results import Result, cells, ratio, rows, significant

BEGIN = "<!-- results: written by ./dev bench --publish -->"
END = "<!-- end of results -->"
HEADINGS = ["Workload", "millrace", "Spread", "Memory", "Others", "Also"]

Rows = dict[str, list[Result]]


def markdown_line(items: list[str]) -> str:
    return "| " + " | ".join(escape(item, quote=False).replace("|", "\\|") for item in items) + " |"


def losses(table: Rows) -> list[str]:
    """The rows in which something other than hand-written code is faster."""
    lines = []
    for name, row in table.items():
        ahead = [
            f"{result['system']} takes {significant(times)} of millrace's time"
            for result in row
            if result["system"] not in ("floor", "millrace-O2")
            and (times := ratio(result, row))
            and times < 1
        ]
        if ahead:
            lines.append(escape(f"- {name}: {'; '.join(ahead)}.", quote=False))
    return lines or ["In no row of this table is a peer other than `floor` faster."]


def summary(row: list[Result]) -> list[str]:
    """millrace's figures, and then all other systems in one cell."""

    def briefly(result: Result) -> str:
        system, median, spread, times, _, memory, _, _ = cells(result, row)
        return f"{system} {times or median}" + (f" ({spread}, {memory})" if memory else "")

    ours = next((result for result in row if result["system"] == "millrace"), None)
    _, median, spread, _, _, memory, allocations, also = cells(ours, row) if ours else [""] * 8
    also = ", ".join(filter(None, [also, allocations and f"{allocations} allocations"]))
    peers = "; ".join(briefly(result) for result in row if result is not ours)
    return [median, spread, memory, peers, also]


def markdown(table: Rows, chart: Path) -> str:
    timed = [result for row in table.values() for result in row if "ns_per_op" in result]
    machines = "; ".join(sorted({result["machine"] for result in timed}))
    lines = [f"Measured on: {escape(machines)}.", ""]
    lines += [f"![Each peer's time as a multiple of millrace's]({chart.name})", ""]
    lines += [markdown_line(HEADINGS), "|---|--:|--:|--:|---|---|"]
    lines += [markdown_line([name, *summary(row)]) for name, row in table.items()]
    lines += ["", "### Where millrace loses", "", *losses(table)]
    lines += ["", "### Versions", "", "| System | Built with |", "|---|---|"]
    versions = {result["system"]: result["version"] for result in timed}
    return "\n".join(lines + [markdown_line(list(entry)) for entry in versions.items()])


def svg(table: Rows) -> str:
    """A bar for each peer, on a logarithmic axis that starts from millrace's time."""
    bars = [
        (name, result["system"], times)
        for name, row in table.items()
        if row[0]["scale"] == 1
        for result in row
        if not result["system"].startswith("millrace") and (times := ratio(result, row))
    ]
    powers = [math.log10(times) for _, _, times in bars]
    low, high = math.floor(min([-1, *powers])), math.ceil(max([1, *powers]))
    left, width, top, step = 390, 450, 56, 16

    def x(power: float) -> float:
        return left + width * (power - low) / (high - low)

    def text(at_x: float, at_y: float, words: str, anchor: str = "start") -> str:
        return f'<text x="{at_x:.0f}" y="{at_y}" text-anchor="{anchor}">{escape(words)}</text>'

    shapes, y, previous = [], top, ""
    for (name, system, times), power in zip(bars, powers, strict=True):
        if name != previous:
            y, previous = y + 8, name
            shapes.append(text(10, y + 11, name))
        start, end = sorted((x(0), x(power)))
        colour = "#999" if system == "floor" else "#2b7bba" if times >= 1 else "#d9722b"
        shapes += [
            text(left - 10, y + 11, system, "end"),
            f'<rect x="{start:.1f}" y="{y + 1}" width="{end - start:.1f}" height="{step - 3}"'
            f' fill="{colour}"/>',
            text(end + 4, y + 11, f"{significant(times)}x"),
        ]
        y += step
    axis = [text(10, 22, "Each peer's time as a multiple of millrace's: right of 1x, it is slower")]
    for power in range(low, high + 1):
        stroke = "#333" if power == 0 else "#ddd"
        axis.append(f'<path d="M{x(power):.1f} {top}V{y}" stroke="{stroke}"/>')
        axis.append(text(x(power), top - 6, f"{10.0**power:g}x", "middle"))
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 900 {y + 12}"'
        ' font-family="sans-serif" font-size="12">'
    )
    background = '<rect width="100%" height="100%" fill="#fff"/>'
    return "\n".join([head, background, *axis, *shapes, "</svg>", ""])


def read(files: list[Path]) -> Rows:
    results: list[Result] = []
    for file in files:
        for number, line in enumerate(file.read_text(encoding="utf-8-sig").splitlines(), 1):
            if not line.strip():
                continue
            try:
                # `int` refuses NaN and Infinity, and a line that renders has what it needs.
                result = json.loads(line, parse_constant=int)
                markdown(rows([result]), Path())
            except (ValueError, LookupError, TypeError, AttributeError, ZeroDivisionError):
                raise ValueError(f"{file}:{number} is not a line of ./dev bench --json") from None
            results.append(result)
    if not results:
        raise ValueError("there are no results to publish")
    return rows(results)


def publish(files: list[Path], page: Path) -> None:
    table, chart = read(files), page.with_suffix(".svg")
    before, _, rest = page.read_text().partition(BEGIN)
    _, found, after = rest.partition(END)
    if not found:
        raise ValueError(f"{page} lacks the lines {BEGIN} and {END}")
    page.write_text(f"{before}{BEGIN}\n\n{markdown(table, chart)}\n\n{END}{after}")
    chart.write_text(svg(table))
