"""Runs the systems of one workload in alternation, each with its fastest settings."""

import json
import os
import shlex
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from . import data, machine, systems
from .results import Result
from .workloads import Entrant, Settings, Workload

# A row stops early when it has used its seconds and has this many repeats.
FEWEST_REPEATS = 3
RUN_LIMIT_SECONDS = 120
# A trial is given up when it takes this many times as long as the fastest so far.
TRIAL_PATIENCE = 3
# A rate of records that no system reaches, which turns an open loop into a closed one.
UNTHROTTLED = 10**15
PERCENTILES = ("p50_ns", "p99_ns", "p999_ns")


class RunFailed(Exception):
    pass


class RunTooLong(RunFailed):
    pass


@dataclass(frozen=True)
class Options:
    workers: int
    scale: int
    repeats: int
    seconds: float
    quick: bool
    verbose: bool
    # One for each worker. Without them, `machine.choose_cpus` decides.
    cpus: tuple[int, ...] = ()


@dataclass
class Contender:
    entrant: Entrant
    program: systems.Program
    chosen: dict[str, int | str] = field(default_factory=dict)
    samples: list[dict[str, int]] = field(default_factory=list)
    missing: str = ""
    failure: str = ""


def execute(command: list[str], cpus: list[int], limit_seconds: float) -> dict[str, int]:
    """Runs a program on `cpus`, and combines the lines of its workers."""
    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: os.sched_setaffinity(0, cpus),
    ) as child:
        try:
            output, errors = child.communicate(timeout=limit_seconds)
        except subprocess.TimeoutExpired:
            raise RunTooLong(f"no result within {limit_seconds:.0f} s") from None
        finally:
            if child.returncode is None:
                stop(child)
    lines = [json.loads(line) for line in output.splitlines() if line.startswith('{"ns"')]
    if child.returncode != 0 or not lines:
        raise RunFailed(f"exit status {child.returncode}: {errors.strip()[-500:]}")
    sample = {}
    for key in ("ns", "build_ns", *PERCENTILES, "checksum", "allocations"):
        if values := [line[key] for line in lines if key in line]:
            sample[key] = sum(values) if key in ("checksum", "allocations") else max(values)
    by_process = {line["pid"]: line["peak_bytes"] for line in sorted(lines, key=peak_bytes)}
    return {**sample, "peak_bytes": sum(by_process.values())}


def peak_bytes(line: Mapping[str, int]) -> int:
    return line["peak_bytes"]


def stop(child: "subprocess.Popen[str]") -> None:
    """Ends a program's process group, politely first: mpirun must pass that on to its ranks."""
    os.killpg(child.pid, signal.SIGTERM)
    try:
        child.wait(timeout=5)
    except subprocess.TimeoutExpired:
        os.killpg(child.pid, signal.SIGKILL)


class Row:
    """The systems of one workload in one mode."""

    def __init__(
        self, workload: Workload, mode: str, entrants: list[Entrant], options: Options
    ) -> None:
        self.workload = workload
        self.mode = mode
        self.options = options
        self.sizes = workload.sized(options.workers, options.scale, options.quick)
        self.cpus = list(options.cpus) or machine.choose_cpus(self.sizes["workers"])
        self.contenders = [Contender(e, systems.program(e.system, workload)) for e in entrants]
        for contender in self.contenders:
            contender.missing = systems.build(contender.program)

    def take_turn(self) -> None:
        for contender in self.contenders:
            if contender.missing or contender.failure:
                continue
            try:
                if not contender.samples:
                    contender.chosen = self.tune(contender)
                contender.samples.append(self.sample(contender))
            except RunFailed as error:
                contender.failure = str(error)

    def run(
        self, contender: Contender, sizes: Mapping[str, int], chosen: Settings, limit: float
    ) -> dict[str, int]:
        thinning = contender.entrant.thinning
        settings: dict[str, int | str] = {**sizes, "mode": self.mode}
        settings |= {**self.workload.fixed, **contender.entrant.fixed}
        if suffix := self.workload.reads:
            file = data.sales_file(systems.BUILD / "data", suffix, sizes["rows"], sizes["keys"])
            settings["file"] = str(file)
        if self.workload.load:
            settings["rate"] = UNTHROTTLED
        for key in ("warmup", "rounds"):
            settings[key] = sizes[key] // thinning
        command = contender.program.command(self.workload, {**settings, **chosen})
        sample = execute(command, self.cpus, limit)
        sample["ns"] *= thinning
        sample["checksum"] = sample["checksum"] * thinning % 2**64
        if self.options.verbose:
            cost = sample["ns"] / self.operations(sizes)
            print(f"{cost:12.3f} ns  {shlex.join(command)}", file=sys.stderr)
        return sample

    def operations(self, sizes: Mapping[str, int]) -> int:
        return sizes["rounds"] * self.workload.operations(sizes)

    def tune(self, contender: Contender) -> dict[str, int | str]:
        """Tries each value of each knob in turn on a short run, and keeps what is faster."""
        entrant = contender.entrant
        knobs = {**systems.runtime_knobs(entrant.system, self.mode), **entrant.knobs}
        best = {key: values[0] for key, values in knobs.items()}
        changes = [{key: value} for key, values in knobs.items() for value in values[1:]]
        if self.options.quick or not changes:
            return best
        sizes = self.workload.shortened(self.sizes)
        start = time.monotonic()
        best_ns = self.run(contender, sizes, best, RUN_LIMIT_SECONDS)["ns"]
        limit = max(0.5, TRIAL_PATIENCE * (time.monotonic() - start))
        for change in changes:
            try:
                ns = self.run(contender, sizes, {**best, **change}, limit)["ns"]
            except RunTooLong:
                continue
            # A short run is noisy, so a close call goes to the likelier value. The machine's speed
            # drifts too, so a winner must also beat a run that comes straight after it.
            if ns < 0.95 * best_ns:
                best_ns = self.run(contender, sizes, best, RUN_LIMIT_SECONDS)["ns"]
            if ns < 0.95 * best_ns:
                best, best_ns = {**best, **change}, ns
        return best

    def sample(self, contender: Contender) -> dict[str, int]:
        limit = RUN_LIMIT_SECONDS * self.options.scale
        sample = self.run(contender, self.sizes, contender.chosen, limit)
        if not self.workload.load:
            return sample
        # That run found the peak.
        offered = self.workload.load * self.operations(self.sizes) * 1e9 / sample["ns"]
        paced = {**contender.chosen, "rate": int(offered / self.sizes["workers"])}
        return {**self.run(contender, self.sizes, paced, limit), "offered_per_s": int(offered)}

    def summarise(self, contender: Contender) -> Result:
        system, samples = contender.entrant.system, contender.samples
        result: Result = {
            "workload": self.workload.name,
            "mode": self.mode,
            "system": system,
            "workers": self.sizes["workers"],
            "scale": self.options.scale if self.workload.scaled else 1,
        }
        if len({sample["checksum"] for sample in samples}) > 1:
            contender.failure = "its checksum changes from run to run"
        if contender.missing:
            result["missing"] = contender.missing
            return result
        if contender.failure:
            result["failed"] = contender.failure
            return result

        def median(key: str) -> int:
            return statistics.median_low(sample[key] for sample in samples)

        costs = [
            sample["p50_ns"] if self.workload.load else sample["ns"] / self.operations(self.sizes)
            for sample in samples
        ]
        result["ns_per_op"] = round(statistics.median(costs), 6)
        result["checksum"] = samples[0]["checksum"]
        result["op"] = self.workload.unit
        result["min_ns_per_op"] = round(min(costs), 6)
        result["max_ns_per_op"] = round(max(costs), 6)
        result["runs"] = len(samples)
        for key in ("p50_ns", "p99_ns", "p999_ns", "build_ns", "peak_bytes", "offered_per_s"):
            if key in samples[0]:
                result[key] = median(key)
        if "allocations" in samples[0]:
            result["allocations"] = max(sample["allocations"] for sample in samples)
        result["settings"] = contender.chosen
        result["version"] = systems.version(system)
        result["machine"] = machine.describe()
        return result


def measure(rows: list[Row], options: Options) -> list[list[Result]]:
    """Lets the rows take turns as well, so that threads and processes can be compared."""
    deadline = time.monotonic() + options.seconds * len(rows)
    for repeat in range(options.repeats):
        if repeat >= FEWEST_REPEATS and time.monotonic() > deadline:
            break
        for row in rows:
            row.take_turn()
    return [[row.summarise(contender) for contender in row.contenders] for row in rows]
