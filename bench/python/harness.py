"""What the Python programs share. They are run and report as bench/harness/harness.hpp says."""

import json
import os
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path

ARGS = dict(word.split("=", 1) for word in sys.argv[2:])
ALL_ROUNDS = int(ARGS["warmup"]) + int(ARGS["rounds"])


def time_rounds(run: Callable[[], int]) -> None:
    """Each call of `run` is a round, and returns its part of the checksum."""
    checksum = sum(run() for _ in range(int(ARGS["warmup"])))
    start = time.perf_counter_ns()
    checksum += sum(run() for _ in range(int(ARGS["rounds"])))
    ns = time.perf_counter_ns() - start
    peak = 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    report = {"ns": ns, "checksum": checksum % 2**64, "pid": os.getpid(), "peak_bytes": peak}
    print(json.dumps(report))
