"""Prints a made-up run of numa-bench on 384 CPUs, to see how a large machine is drawn."""

import json
import random

CORES = 192
LATENCY_NS = {
    "same core": 9,
    "same L3": 24,
    "same node": 85,
    "same socket": 115,
    "other socket": 240,
}


def cpu(core: int, thread: int) -> dict[str, int]:
    return {
        "cpu": core + thread * CORES,
        "core": core,
        "l3": core // 8,
        "node": core // 24,
        "socket": core // 96,
    }


def pair(a: dict[str, int], b: dict[str, int], noise: random.Random) -> dict[str, object]:
    parts = zip(("core", "l3", "node", "socket"), LATENCY_NS, strict=False)
    name = next((name for part, name in parts if a[part] == b[part]), "other socket")
    median = round(LATENCY_NS[name] * noise.uniform(0.95, 1.05), 1)
    return {
        "from_cpu": a["cpu"],
        "to_cpu": b["cpu"],
        "class": name,
        "unit": "ns",
        "median": median,
        "min": median,
        "max": median,
        "samples": 1,
        "verified": False,
        "placement": "made up",
    }


def main() -> None:
    noise = random.Random(1)
    cpus = [cpu(core, thread) for core in range(CORES) for thread in range(2)]
    run = {
        "format": "millrace-numa-bench",
        "version": 1,
        "label": "made-up figures for 384 CPUs",
        "machine": {"topology": "2 sockets, 8 nodes, 192 cores, 384 usable CPUs"},
        "notes": ["Every figure on this page is made up. Nothing was measured."],
        "cpus": cpus,
        "core_latency": [pair(a, b, noise) for i, a in enumerate(cpus) for b in cpus[i + 1 :]],
        "memory_latency": [],
        "memory_bandwidth": [],
        "queues": [],
        "scaling": [],
        "recommended_flags": "",
    }
    print(json.dumps(run))


if __name__ == "__main__":
    main()
