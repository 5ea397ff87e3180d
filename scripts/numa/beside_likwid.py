"""Prints numa-bench's memory bandwidth beside likwid-bench's: beside_likwid.py PATH_OF_MILLRACE."""

import json
import os
import re
import statistics
import subprocess
import sys

SIZE_BYTES = 1 << 30
# likwid's loops that, like ours, use ordinary 32-byte loads and stores.
KERNELS = {"read": "load_avx", "write": "store_avx", "copy": "copy_avx"}


def output_of(command: list[str]) -> str:
    # numa-bench asks for huge pages; this makes likwid's malloc ask too.
    environment = os.environ | {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}
    result = subprocess.run(command, capture_output=True, text=True, env=environment)
    if result.returncode != 0:
        sys.exit(f"{' '.join(command)} failed:\n{result.stdout}{result.stderr}")
    return result.stdout


def likwid_gb_per_s(operation: str, threads: int, smt: int) -> float:
    group = f"M0:{SIZE_BYTES // 1000}kB:{threads}:1:{smt}"
    text = output_of(["likwid-bench", "-t", KERNELS[operation], "-W", group, "-i", "20"])
    found = re.search(r"^MByte/s:\s+([\d.]+)", text, re.MULTILINE)
    if found is None:
        sys.exit(f"likwid-bench gave no bandwidth:\n{text}")
    return float(found.group(1)) / 1000


def main() -> None:
    flags = ["--only", "memory", "--memory-nodes", "0", "--size", str(SIZE_BYTES), "--json"]
    run = json.loads(output_of([sys.argv[1], "numa-bench", *flags]))
    smt = len(run["cpus"]) // len({cpu["core"] for cpu in run["cpus"]})
    print("| Operation | Threads | numa-bench, GB/s | likwid-bench, GB/s | Difference |")
    print("|---|---|---|---|---|")
    for row in run["memory_bandwidth"]:
        if row["cpu_node"] != 0:
            continue
        operation, threads, ours = row["operation"], row["threads"], row["median"]
        theirs = statistics.median(likwid_gb_per_s(operation, threads, smt) for _ in range(3))
        print(f"| {operation} | {threads} | {ours:.1f} | {theirs:.1f} | {ours / theirs - 1:+.0%} |")


if __name__ == "__main__":
    main()
