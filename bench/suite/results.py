"""A line of `./dev bench --json`, and the tables that are made of such lines."""

from collections.abc import Iterable
from typing import Literal, TypedDict


class Result(TypedDict, total=False):
    workload: str
    mode: str
    system: str
    workers: int
    scale: int
    # In a sweep: the CPUs, and the placements that choose them.
    cpus: str
    placements: list[str]
    # One of these two takes the place of everything below.
    missing: str
    failed: str
    ns_per_op: float
    checksum: int
    op: str
    min_ns_per_op: float
    max_ns_per_op: float
    runs: int
    p50_ns: int
    p99_ns: int
    p999_ns: int
    build_ns: int
    peak_bytes: int
    offered_per_s: int
    allocations: int
    settings: dict[str, int | str]
    version: str
    machine: str


COLUMNS = ("System", "Median", "Spread", "Ratio", "Fastest", "Memory", "Allocations", "Also")


def significant(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def duration(ns: float) -> str:
    for unit, size in (("s", 1e9), ("ms", 1e6), ("us", 1e3)):
        if ns >= size:
            return f"{significant(ns / size)} {unit}"
    if ns < 0.1:  # As for a record among hundreds of workers.
        return f"{ns:.3g} ns"
    return f"{ns:.3f} ns" if ns < 1 else f"{significant(ns)} ns"


def title(result: Result) -> str:
    scale = f", {result['scale']} times the size" if result["scale"] != 1 else ""
    placed = f", {' and '.join(result['placements'])}" if "placements" in result else ""
    return f"{result['workload']}, {result['workers']} {result['mode']}{placed}{scale}"


def rows(results: Iterable[Result]) -> dict[str, list[Result]]:
    """Groups results by title. A later result replaces an earlier one of the same system."""
    grouped: dict[str, dict[str, Result]] = {}
    for result in results:
        grouped.setdefault(title(result), {})[result["system"]] = result
    return {name: list(row.values()) for name, row in grouped.items()}


def ratio(
    result: Result, row: list[Result], cost: Literal["ns_per_op", "min_ns_per_op"] = "ns_per_op"
) -> float | None:
    """How many times as long a system takes as millrace."""
    for ours in row:
        if ours["system"] == "millrace" and ours.get(cost) and cost in result:
            return result[cost] / ours[cost]
    return None


def cells(result: Result, row: list[Result]) -> list[str]:
    if "ns_per_op" not in result:
        state = "missing" if "missing" in result else "failed"
        reason = " ".join((result.get("missing") or result["failed"]).split())
        return [result["system"], state, "", "", "", "", "", reason]
    cost, times = result["ns_per_op"], ratio(result, row)
    fastest = ratio(result, row, "min_ns_per_op")
    also = []
    if "offered_per_s" in result:
        also.append(f"at {significant(result['offered_per_s'] / 1e6)} M/s")
    elif "p99_ns" not in result and cost < 200:
        also.append(f"{significant(1e3 / cost)} M/s")
    if "p99_ns" in result:
        also.append(f"p99 {duration(result['p99_ns'])}, p99.9 {duration(result['p999_ns'])}")
    if "build_ns" in result:
        also.append(f"built in {duration(result['build_ns'])}")
    return [
        result["system"],
        f"{duration(cost)}/{result['op']}" if "offered_per_s" not in result else duration(cost),
        f"{(result['max_ns_per_op'] - result['min_ns_per_op']) / cost:.0%}",
        "" if times is None else f"{significant(times)}x",
        duration(result["min_ns_per_op"])
        + ("" if fastest is None else f", {significant(fastest)}x"),
        f"{result['peak_bytes'] / 2**20:.0f} MiB",
        str(result.get("allocations", "")),
        ", ".join(also),
    ]


def as_text(row: list[Result]) -> str:
    def line(items: Iterable[str]) -> str:
        return "  {:<16}{:>21}{:>8}{:>9}{:>18}{:>10}{:>13}  {}".format(*items).rstrip()

    return "\n".join([title(row[0]), line(COLUMNS), *(line(cells(each, row)) for each in row), ""])
