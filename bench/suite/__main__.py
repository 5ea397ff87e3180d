"""Builds millrace and its peers, runs them in alternation, and compares them."""

import argparse
import itertools
import json
import os
import shlex
import signal
import sys
from collections.abc import Iterator
from dataclasses import replace
from datetime import date
from pathlib import Path

from . import machine, sweep, sweep_page, systems
from .measure import Options, Row, measure
from .publish import publish
from .results import Result, as_text, title
from .workloads import GROUPS, WORKLOADS, Entrant, Workload

SYSTEMS = list(dict.fromkeys(e.system for workload in WORKLOADS for e in workload.entrants()))
NAMES = list(dict.fromkeys([*(workload.name for workload in WORKLOADS), *GROUPS]))
# Beyond this, PageRank's sums and the graphs' edge numbers no longer fit in 32 bits.
LARGEST_SCALE = 100

Plan = list[tuple[Workload, str, list[Entrant]]]


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def parse_arguments(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./dev bench",
        description=__doc__,
        epilog=f"Workloads: {', '.join(NAMES)}. Systems: {', '.join(SYSTEMS)}.",
    )
    add = parser.add_argument
    add("workloads", nargs="*", metavar="WORKLOAD", help="default: all of them")
    add("--json", action="store_true", help="print a line of JSON for each result")
    add("--workers", type=positive, metavar="N", help="default: 2; with --sweep, the most to try")
    add("--systems", metavar="A,B", help="run only these")
    add("--mode", choices=("threads", "processes"), help="run only this mode")
    add("--scale", type=positive, default=1, metavar="N", help="N times the usual sizes")
    add("--repeats", type=positive, metavar="N", help="default: 3 to 9, as time allows")
    add("--quick", action="store_true", help="one short untuned run: for checksums, not figures")
    add("--sweep", action="store_true", help="run by worker count and placement, and write a page")
    add("--page", type=Path, metavar="FILE", help="the page of --sweep; default: build/sweep.html")
    add("--build", action="store_true", help="only build")
    add("--verbose", action="store_true", help="show each command and its result")
    add("--publish", nargs="+", type=Path, metavar="FILE", help="put saved JSON into the docs")
    arguments = parser.parse_intermixed_args(words)
    if arguments.systems is None:
        arguments.systems = ",".join(sweep.SYSTEMS if arguments.sweep else SYSTEMS)
    arguments.systems = arguments.systems.split(",")
    for given, known in ((arguments.workloads, NAMES), (arguments.systems, SYSTEMS)):
        if unknown := [name for name in given if name not in known]:
            parser.error(f"{unknown[0]!r} is not one of: {', '.join(known)}")
    if arguments.scale > LARGEST_SCALE:
        parser.error(f"--scale is at most {LARGEST_SCALE}")
    if arguments.sweep:
        arguments.workloads = arguments.workloads or list(sweep.WORKLOADS)
        arguments.mode = arguments.mode or "threads"
        arguments.repeats = arguments.repeats or (1 if arguments.quick else sweep.REPEATS)
        arguments.page = arguments.page or systems.ROOT / "build" / "sweep.html"
        if pairs := [w.name for w in WORKLOADS if w.pair and w.name in arguments.workloads]:
            parser.error(f"{pairs[0]!r} always has two workers, so --sweep cannot run it")
    elif arguments.page:
        parser.error("--page needs --sweep")
    return arguments


def plan(arguments: argparse.Namespace) -> Plan:
    names = {name for given in arguments.workloads for name in GROUPS.get(given, (given,))}
    rows = []
    for workload in WORKLOADS:
        # With no names, --scale means the workloads that have a size.
        wanted = workload.name in names if names else arguments.scale == 1 or bool(workload.scaled)
        for mode in workload.modes:
            entrants = [
                entrant
                for entrant in workload.entrants()
                if entrant.system in arguments.systems and systems.runs_in(entrant.system, mode)
            ]
            if wanted and entrants and arguments.mode in (None, mode):
                rows.append((workload, mode, entrants))
    return rows


def problems(row: list[Result]) -> list[str]:
    """What makes the run fail. A missing peer does not; a missing millrace does."""
    found = [f"{result['system']}: {result['failed']}" for result in row if "failed" in result]
    found += [
        f"millrace: {result['missing']}"
        for result in row
        if "missing" in result and result["system"] == "millrace"
    ]
    checksums = {result["system"]: result["checksum"] for result in row if "checksum" in result}
    if len(set(checksums.values())) > 1:
        found.append(f"the checksums differ: {checksums}")
    return [f"{title(row[0])}: {problem}" for problem in found]


def build(rows: Plan) -> list[str]:
    """Builds the programs, and returns why any are missing."""
    programs = [systems.program(e.system, workload) for workload, _, row in rows for e in row]
    systems.build_together(programs)
    return sorted({f"{p.path.name}: {reason}" for p in programs if (reason := systems.build(p))})


def measure_each(rows: Plan, options: Options) -> Iterator[list[Result]]:
    for _, modes in itertools.groupby(rows, key=lambda row: row[0].name):
        yield from measure([Row(*planned, options) for planned in modes], options)


def show(row: list[Result], as_json: bool) -> None:
    print("\n".join(map(json.dumps, row)) if as_json else as_text(row), flush=True)


def run_sweep(
    arguments: argparse.Namespace, rows: Plan, options: Options, cpus: list[machine.Cpu]
) -> list[str]:
    points = sweep.schedule(cpus, arguments.workers)
    entrants = sum(len(row) for _, _, row in rows)
    print(f"bench: {sweep.announce(points, entrants, options.repeats)}", file=sys.stderr)
    facts = {
        "Machine": machine.describe(),
        "Topology": machine.describe_topology(cpus),
        "Commit": systems.commit(),
        "Date": date.today().isoformat(),
        "Command": shlex.join(["./dev", "bench", *sys.argv[1:]]),
    }
    done = sweep_page.Sweep(facts, sweep.landmarks(cpus), len(points) * entrants, options.quick)
    # A path that cannot be written fails now, and a sweep that is interrupted keeps what it has.
    sweep_page.write(done, arguments.page)
    print(f"bench: the page is {arguments.page}", file=sys.stderr)
    build(rows)
    for point in points:
        for row in measure_each(rows, replace(options, workers=len(point.cpus), cpus=point.cpus)):
            for result in row:
                result["cpus"] = sweep.cpu_list(point.cpus)
                result["placements"] = list(point.placements)
            done.results += row
            done.problems += problems(row)
            sweep_page.write(done, arguments.page)
            show(row, arguments.json)
    return done.problems


def run(arguments: argparse.Namespace) -> list[str]:
    rows = plan(arguments)
    if not rows:
        return ["none of these systems runs one of these workloads in this mode"]
    if arguments.build:
        return build(rows)
    options = Options(
        workers=arguments.workers or 2,
        scale=arguments.scale,
        repeats=arguments.repeats or (1 if arguments.quick else 9),
        seconds=float("inf") if arguments.repeats else 9,
        quick=arguments.quick,
        verbose=arguments.verbose,
    )
    cpus = os.sched_getaffinity(0)
    if arguments.sweep:
        return run_sweep(arguments, rows, options, machine.read_cpus(cpus))
    if max(2, options.workers) > len(cpus):
        return [f"workers spin, so each needs a CPU, and two at least; there are {len(cpus)}"]
    build(rows)
    found = []
    for row in measure_each(rows, options):
        show(row, arguments.json)
        found += problems(row)
    return found


def main() -> int:
    arguments = parse_arguments(sys.argv[1:])
    # Unwinding ends the program that is running, which has a process group of its own.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if arguments.publish:
            publish(arguments.publish, systems.ROOT / "docs" / "performance.md")
            return 0
        found = run(arguments)
    except (OSError, ValueError) as error:
        found = [str(error)]
    except KeyboardInterrupt:
        return 130
    for problem in found:
        print(f"bench: {problem}", file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
