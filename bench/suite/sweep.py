"""The schedule of --sweep: which numbers of workers run on which of a machine's CPUs."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from .machine import Cpu

WORKLOADS = ("exchange", "epoch", "loop", "windows", "two-hops")
SYSTEMS = ("millrace", "timely")
PLACEMENTS = ("compact", "spread")
REPEATS = 3
# millrace's own limit.
MOST_WORKERS = 1024


@dataclass(frozen=True)
class Point:
    """A worker on each of `cpus`. Placements that choose the same CPUs share a point."""

    cpus: tuple[int, ...]
    placements: tuple[str, ...]


def take_turns(cpus: list[Cpu], *levels: Callable[[Cpu], int]) -> list[Cpu]:
    """Lets the groups of the first level take turns, and within each those of the next."""
    if not levels:
        return cpus
    groups: dict[int, list[Cpu]] = {}
    for cpu in cpus:
        groups.setdefault(levels[0](cpu), []).append(cpu)
    ordered = [take_turns(group, *levels[1:]) for group in groups.values()]
    return [group[turn] for turn in range(len(cpus)) for group in ordered if turn < len(group)]


def tiers(cpus: list[Cpu]) -> list[list[Cpu]]:
    """The first CPU of each core, then the second of each, and so on. Neighbours are together."""
    found: dict[int, list[Cpu]] = {}
    seen: Counter[int] = Counter()
    for cpu in sorted(cpus, key=lambda cpu: (cpu.socket, cpu.node, cpu.l3, cpu.core, cpu.id)):
        found.setdefault(seen[cpu.core], []).append(cpu)
        seen[cpu.core] += 1
    return list(found.values())


def order(cpus: list[Cpu], placement: str) -> list[int]:
    """The CPUs in the order in which a placement uses them."""
    levels = (lambda cpu: cpu.socket, lambda cpu: cpu.node, lambda cpu: cpu.l3)
    return [
        cpu.id
        for tier in tiers(cpus)
        for cpu in (take_turns(tier, *levels) if placement == "spread" else tier)
    ]


def landmarks(cpus: list[Cpu]) -> dict[str, int]:
    """The numbers of workers with which `compact` fills each level of the machine."""
    cores = tiers(cpus)[0]
    first = cores[0]
    return {
        "L3 group": sum(cpu.l3 == first.l3 for cpu in cores),
        "node": sum(cpu.node == first.node for cpu in cores),
        "socket": sum(cpu.socket == first.socket for cpu in cores),
        "all cores": len(cores),
        "all CPUs": len(cpus),
    }


def schedule(cpus: list[Cpu], most_workers: int | None = None) -> list[Point]:
    most = min(len(cpus), most_workers or MOST_WORKERS, MOST_WORKERS)
    counts = {3, most, *(2**power for power in range(most.bit_length())), *landmarks(cpus).values()}
    orders = {placement: order(cpus, placement) for placement in PLACEMENTS}
    points: dict[tuple[int, ...], tuple[str, ...]] = {}
    for count in sorted(count for count in counts if count <= most):
        for placement, ordered in orders.items():
            chosen = tuple(sorted(ordered[:count]))
            points[chosen] = (*points.get(chosen, ()), placement)
    return [Point(*entry) for entry in points.items()]


def announce(points: list[Point], entrants: int, repeats: int) -> str:
    """`entrants` counts each system once for each workload that it runs."""
    counts = ", ".join(map(str, dict.fromkeys(len(point.cpus) for point in points)))
    return (
        f"{len(points) * entrants * repeats} runs, besides short trials of settings: {repeats} of"
        f" each of {entrants} programs on {len(points)} sets of CPUs, with {counts} workers"
    )


def cpu_list(cpus: Iterable[int]) -> str:
    """As `taskset -c` takes it: 0-3,8."""
    runs: list[list[int]] = []
    for cpu in sorted(cpus):
        if runs and runs[-1][-1] == cpu - 1:
            runs[-1].append(cpu)
        else:
            runs.append([cpu])
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
