"""Prints numa-bench's bandwidth beside likwid-bench's: beside_likwid.py MILLRACE [OPERATION...]."""

import json
import os
import re
import statistics
import subprocess
import sys
from collections import defaultdict

SIZE_BYTES = 1 << 30
ROUNDS = 3
# likwid's loops that do what ours do and count the same bytes, without their vector suffix.
KERNELS = {
    "read": "load",
    "write": "store",
    "copy": "copy",
    "triad": "stream",
    "mix_2:1": "daxpy",
    "mix_1:1": "update",
    "write_nt": "store_mem",
    "copy_nt": "copy_mem",
    "triad_nt": "stream_mem",
}
SUFFIXES = {"16 bytes": "sse", "32 bytes": "avx", "64 bytes": "avx512"}


def output_of(command: list[str]) -> str:
    # numa-bench asks for huge pages; this makes likwid's malloc ask too.
    environment = os.environ | {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}
    result = subprocess.run(command, capture_output=True, text=True, env=environment)
    if result.returncode != 0:
        sys.exit(f"{' '.join(command)} failed:\n{result.stdout}{result.stderr}")
    return result.stdout


def likwid_gb_per_s(kernel: str, threads: int, smt: int) -> float:
    group = f"M0:{SIZE_BYTES // 1000}kB:{threads}:1:{smt}"
    text = output_of(["likwid-bench", "-t", kernel, "-W", group, "-i", str(4 * threads)])
    found = re.search(r"^MByte/s:\s+([\d.]+)", text, re.MULTILINE)
    if found is None:
        sys.exit(f"likwid-bench gave no bandwidth:\n{text}")
    return float(found.group(1)) / 1000


def cell(rates: list[float]) -> str:
    return f"{statistics.median(rates):.1f} ({min(rates):.1f}-{max(rates):.1f})"


def main() -> None:
    flags = ["--only", "nodes", "--memory-nodes", "0", "--size", str(SIZE_BYTES), "--json"]
    wanted = sys.argv[2:] or list(KERNELS)
    if unknown := set(wanted) - set(KERNELS):
        sys.exit(f"likwid-bench has no {', '.join(unknown)}; choose among {', '.join(KERNELS)}")
    ours: dict[tuple[int, str], list[float]] = defaultdict(list)
    theirs: dict[tuple[int, str], list[float]] = defaultdict(list)
    for _ in range(ROUNDS):  # The tools take turns, in case the machine's speed drifts.
        run = json.loads(output_of([sys.argv[1], "numa-bench", *flags]))
        smt = len(run["cpus"]) // len({cpu["core"] for cpu in run["cpus"]})
        suffix = SUFFIXES[run["machine"]["vectors"]]
        for row in run["memory_bandwidth"]:
            threads, operation = key = row["threads"], row["operation"]
            if row["cpu_node"] == 0 and operation in wanted:
                ours[key].append(row["median"])
                theirs[key].append(likwid_gb_per_s(f"{KERNELS[operation]}_{suffix}", threads, smt))
    print("| Operation | Threads | numa-bench, GB/s | likwid-bench, GB/s | Difference |")
    print("|---|---|---|---|---|")
    for key, rates in ours.items():
        change = statistics.median(rates) / statistics.median(theirs[key]) - 1
        print(f"| {key[1]} | {key[0]} | {cell(rates)} | {cell(theirs[key])} | {change:+.0%} |")


if __name__ == "__main__":
    main()
