"""The CPUs that the programs get, and a description of the machine."""

import os
import platform
import re
from pathlib import Path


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
