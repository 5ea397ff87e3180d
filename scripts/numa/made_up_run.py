"""Prints a made-up run of numa-bench on two sockets and eight nodes, to see how one is drawn."""

import argparse
import json
import random
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from itertools import permutations, product

NODES = range(8)
LINE_NS = {"same core": 9, "same L3": 24, "same node": 85, "same socket": 115, "other socket": 240}
# Bandwidth, as a share of reading.
OPERATIONS = {
    "read": 1.0,
    "write": 0.55,
    "copy": 0.65,
    "scale": 0.65,
    "add": 0.73,
    "triad": 0.73,
    "mix_3:1": 0.92,
    "mix_2:1": 0.9,
    "mix_1:1": 0.86,
    "write_nt": 0.9,
    "copy_nt": 0.88,
    "triad_nt": 0.91,
}
# Each level's bytes, nanoseconds and GB/s.
LEVELS = {
    "L1": (32 << 10, 1.1, 220),
    "L2": (1 << 20, 3.8, 110),
    "L3": (32 << 20, 14, 80),
    "memory": (1 << 40, 105, 38),
}
NODE_GB_PER_S = 95

Row = dict[str, object]


@dataclass
class Cpu:
    cpu: int
    core: int
    l3: int
    node: int
    socket: int


def class_of(a: Cpu, b: Cpu) -> str:
    shared = (a.core == b.core, a.l3 == b.l3, a.node == b.node, a.socket == b.socket, True)
    return list(LINE_NS)[shared.index(True)]


class Machine:
    def __init__(self, cores_per_l3: int, slow_node: int | None) -> None:
        self.scatter = random.Random(1)
        self.slow_node = slow_node
        self.l3_cores = cores_per_l3
        self.node_cores = 3 * cores_per_l3
        self.cores = len(NODES) * self.node_cores
        self.cpus = [
            Cpu(core + thread * self.cores, core, core // cores_per_l3, node, node // 4)
            for core, thread in product(range(self.cores), range(2))
            for node in [core // self.node_cores]
        ]

    def row(self, labels: Row, value: float, unit: str) -> Row:
        median = value * self.scatter.uniform(0.98, 1.02)
        figure = {"median": median, "min": median * 0.98, "max": median * 1.02}
        rounded = {name: float(f"{number:.4g}") for name, number in figure.items()}
        rest = {"noisy": False, "samples": 5, "verified": True, "placement": "made up"}
        return {**labels, "unit": unit, **rounded, **rest}

    def health(self, node: int) -> float:
        return 0.67 if node == self.slow_node else 1

    def core_latency(self) -> Iterator[Row]:
        for a, b in permutations(self.cpus, 2):
            name = class_of(a, b)
            yield self.row({"from_cpu": a.cpu, "to_cpu": b.cpu, "class": name}, LINE_NS[name], "ns")

    def memory_latency(self) -> Iterator[Row]:
        for memory, cpus in product(NODES, NODES):
            idle_ns = 105 if cpus == memory else 122 if cpus // 4 == memory // 4 else 205
            for percent in (0, 10, 25, 40, 55, 70, 80, 90, 100) if cpus == memory else (0,):
                labels: Row = {
                    "cpu_node": cpus,
                    "memory_node": memory,
                    "load_threads": self.node_cores - 1 if percent else 0,
                    "load_percent": percent,
                    "load_gb_per_s": NODE_GB_PER_S * self.health(memory) * percent / 100,
                }
                yield self.row(labels, idle_ns * (1 + 2.2 * (percent / 100) ** 6), "ns")

    def memory_bandwidth(self) -> Iterator[Row]:
        for memory, cpus, threads in product(NODES, NODES, (1, self.node_cores)):
            reach = 1 if cpus == memory else 0.93 if cpus // 4 == memory // 4 else 0.5
            read = reach * (38 if threads == 1 else NODE_GB_PER_S * self.health(memory))
            for name in list(OPERATIONS)[: None if cpus == memory else 3]:
                labels = {"cpu_node": cpus, "memory_node": memory, "threads": threads}
                yield self.row({**labels, "operation": name}, read * OPERATIONS[name], "GB/s")

    def machine_bandwidth(self) -> Iterator[Row]:
        whole = NODE_GB_PER_S * sum(map(self.health, NODES))
        ways = [("local", -1, -1, whole), ("interleaved", -1, -1, 0.55 * whole)]
        ways += [("socket", a, b, whole / 2 if a == b else 140) for a in (0, 1) for b in (0, 1)]
        for pattern, source, target, read in ways:
            for name in OPERATIONS if source < 0 else ("read", "write", "triad"):
                labels = {"pattern": pattern, "from_socket": source, "to_socket": target}
                threads = self.cores if source < 0 else self.cores // 2
                labels |= {"threads": threads, "operation": name}
                yield self.row(labels, read * OPERATIONS[name], "GB/s")

    def cache_sweep(self) -> Iterator[Row]:
        for size in (4096 << step for step in range(17)):
            level = next(name for name, figures in LEVELS.items() if size <= figures[0])
            labels = {"working_set_bytes": size, "level": level}
            _, ns, rate = LEVELS[level]
            yield self.row({**labels, "measure": "latency"}, ns, "ns")
            yield self.row({**labels, "measure": "read"}, rate, "GB/s")
            yield self.row({**labels, "measure": "write"}, rate / 2, "GB/s")

    def queues(self) -> Iterator[Row]:
        first = self.cpus[0]
        partners = {class_of(first, cpu): cpu.cpu for cpu in reversed(self.cpus[1:])}
        ways = {("threads", "on"): 0, ("processes", "on"): 15, ("threads", "off"): 9000}
        for name, (mode, recycling), size in product(LINE_NS, ways, (64, 4096, 32768)):
            if name not in partners:
                continue
            ns = 60 + LINE_NS[name] * (2 + size / 1500) + ways[mode, recycling]
            labels: Row = {"class": name, "from_cpu": 0, "to_cpu": partners[name], "mode": mode}
            labels |= {"payload_bytes": size, "pool": "sender", "recycling": recycling}
            for measure, value, unit in (
                ("latency", ns, "ns"),
                ("p99", 1.4 * ns, "ns"),
                ("p99.9", 3 * ns, "ns"),
                ("throughput", 3 * size / ns, "GB/s"),
                ("messages", 3000 / ns, "M messages/s"),
            ):
                yield self.row({**labels, "measure": measure}, value, unit)

    def scaling(self) -> Iterator[Row]:
        counts = {1, 2, 4, self.l3_cores, self.node_cores, self.cores // 2, self.cores}
        policies = {"compact": 1, "spread": 0.8, "process per node": 0.9}
        for workers, policy in product(sorted(counts), policies):
            processes = min(workers, len(NODES)) if policy == "process per node" else 1
            labels = {"policy": policy, "workers": workers, "processes": processes}
            yield self.row(labels, 300 * workers**0.8 * policies[policy], "M records/s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cores-per-l3", type=int, default=8, help="8 makes 384 CPUs")
    parser.add_argument("--slow-node", type=int, help="a node that lacks a third of its memory")
    arguments = parser.parse_args()
    machine = Machine(arguments.cores_per_l3, arguments.slow_node)
    cpus = len(machine.cpus)
    sizes = [int(machine.health(node) * (96 << 30)) for node in NODES]
    run = {
        "format": "millrace-numa-bench",
        "version": 1,
        "label": f"made-up figures for {cpus} CPUs",
        "machine": {
            "date": "2000-01-01T00:00:00Z",
            "host": "made-up",
            "version": "made up",
            "processor": "a made-up processor with a long name",
            "topology": f"2 sockets, 8 nodes, {machine.cores} cores, {cpus} usable CPUs",
            "governor": "performance",
            "huge_pages": "madvise; shared memory: never",
            "numa_balancing": "off",
            "memory_buffer": "1 GiB",
        },
        "notes": ["Every figure of this run is made up. Nothing was measured."],
        "cpus": [asdict(cpu) for cpu in machine.cpus],
        "nodes": [
            {"node": node, "memory_bytes": sizes[node], "has_cpus": True, "kind": ""}
            for node in NODES
        ],
        "caches": [{"level": level, "bytes": LEVELS[f"L{level}"][0]} for level in (1, 2, 3)],
        "core_latency": list(machine.core_latency()),
        "memory_latency": list(machine.memory_latency()),
        "memory_bandwidth": list(machine.memory_bandwidth()),
        "machine_bandwidth": list(machine.machine_bandwidth()),
        "cache_sweep": list(machine.cache_sweep()),
        "queues": list(machine.queues()),
        "scaling": list(machine.scaling()),
        "recommended_flags": f"--workers {machine.cores} --placement compact",
    }
    print(json.dumps(run))


if __name__ == "__main__":
    main()
