"""The CPUs that the programs get, and a description of the machine."""

import os
import platform
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Cpu:
    """A CPU and what it is part of. Each number is unique in the machine."""

    id: int
    core: int
    l3: int
    node: int
    socket: int


def read_cpus(ids: Iterable[int], root: Path = Path("/sys/devices/system/cpu")) -> list[Cpu]:
    """Where the kernel shows no such level, a CPU is a core, and a socket is one L3 group."""

    def first_number(path: Path, default: int) -> int:
        found = re.match(r"\d+", path.read_text()) if path.exists() else None
        return int(found.group()) if found else default

    def read(cpu: int) -> Cpu:
        # A core, a cache or a socket goes by the first of its CPUs.
        folder = root / f"cpu{cpu}"
        core = first_number(folder / "topology/thread_siblings_list", cpu)
        l3 = socket = first_number(folder / "topology/core_siblings_list", 0)
        for cache in folder.glob("cache/index*"):
            if first_number(cache / "level", 0) == 3:
                l3 = first_number(cache / "shared_cpu_list", socket)
        node = min((int(link.name[4:]) for link in folder.glob("node[0-9]*")), default=0)
        return Cpu(cpu, core, l3, node, socket)

    return [read(cpu) for cpu in sorted(ids)]


def describe_topology(cpus: list[Cpu]) -> str:
    levels = {
        "socket": {cpu.socket for cpu in cpus},
        "node": {cpu.node for cpu in cpus},
        "L3 group": {cpu.l3 for cpu in cpus},
        "core": {cpu.core for cpu in cpus},
        "usable CPU": {cpu.id for cpu in cpus},
    }
    return ", ".join(f"{len(ids)} {name}{'s' * (len(ids) > 1)}" for name, ids in levels.items())


def choose_cpus(count: int) -> list[int]:
    """At most `count` of the CPUs that we may use: a thread of each core before any second one."""

    def earlier_siblings(cpu: int) -> int:
        path = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings")
        mask = int(path.read_text().replace(",", ""), 16) if path.exists() else 0
        return sum(1 for other in allowed if other < cpu and mask >> other & 1)

    allowed = sorted(os.sched_getaffinity(0))
    return sorted(allowed, key=earlier_siblings)[:count]


def describe() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    name = model.group(1) if model else platform.machine()
    kernel = ".".join(platform.release().split(".")[:2])
    return f"{name}, {len(os.sched_getaffinity(0))} CPUs, Linux {kernel}"
