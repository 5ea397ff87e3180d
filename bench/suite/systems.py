"""How each system is built and started."""

import itertools
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from .workloads import Knobs, Settings, Workload

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build" / "bench"
PLAIN_BUILD = ROOT / "build" / "bench-plain"
PEERS = ROOT / "bench" / "peers"
CARGO_TARGET = Path(os.environ.get("CARGO_TARGET_DIR") or ROOT / "build" / "cargo").resolve()

# A Rust system's package and binary.
CRATES = {
    "timely": ("peer-timely", "timely"),
    "timely-in-place": ("peer-timely", "timely"),
    "timely-columnar": ("peer-timely", "timely-columnar"),
    "iceoryx2": ("peer-iceoryx2", "iceoryx2"),
    "dbsp": ("peer-dbsp", "dbsp"),
}
PYTHON = ROOT / "build" / "python" / "bin" / "python"
INSTALL_PYTHON = (str(ROOT / "dev"), "python", "-c", "")
# A Python system's script and package.
SCRIPTS = {"duckdb": ("duck.py", "duckdb"), "arrow-ipc": ("hop.py", "pyarrow")}
# Workloads whose millrace side is in another workload's file.
SHARED_SOURCES = {"epoch": "exchange"}
# Shared memory only. The program pins itself, and mpirun's own traffic stays on loopback.
MPIRUN = (
    "mpirun -n 2 --allow-run-as-root --oversubscribe --bind-to none"
    " --mca pml ob1 --mca btl self,vader --mca oob_tcp_if_include lo --mca mpi_yield_when_idle 0"
)


@dataclass(frozen=True)
class Program:
    path: Path
    build: tuple[str, ...]
    launcher: tuple[str, ...] = ()
    # One that is built first, and named to it as its publisher.
    publisher: "Program | None" = None

    def command(self, workload: Workload, settings: Settings) -> list[str]:
        words = [f"{key}={value}" for key, value in settings.items() if key != "malloc"]
        words += [f"publisher={self.publisher.path}"] if self.publisher else []
        prefix = ["env", f"PEER_MALLOC={settings['malloc']}"] if "malloc" in settings else []
        return [*prefix, *self.launcher, str(self.path), workload.program or workload.name, *words]


def script(name: str, publisher: Program | None = None) -> Program:
    return Program(ROOT / "bench" / "python" / name, INSTALL_PYTHON, (str(PYTHON),), publisher)


def workspace(system: str) -> Path:
    return PEERS / "dbsp" if system == "dbsp" else PEERS


def program(system: str, workload: Workload) -> Program:
    if system == "duckdb" and workload.program == "relational":
        return script("duck_relational.py")
    if system in SCRIPTS:
        return script(SCRIPTS[system][0])
    if system in CRATES:
        package, binary = CRATES[system]
        cargo = ("cargo", "build", "--release", "--locked", "--target-dir", str(CARGO_TARGET))
        which = ("--manifest-path", str(workspace(system) / "Cargo.toml"), "-p", package)
        return Program(CARGO_TARGET / "release" / binary, (*cargo, *which, "--bin", binary))
    name, folder = system, PLAIN_BUILD if system == "millrace-O2" else BUILD
    if system.startswith("millrace"):
        source = workload.program or workload.name
        name = "millrace_" + SHARED_SOURCES.get(source, source)
    target = "bench_" + name.replace("-", "_")
    jobs = os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL") or str(len(os.sched_getaffinity(0)))
    build = ("cmake", "--build", str(folder), "-j", jobs, "--target", target)
    built = Program(
        folder / "bin" / target, build, tuple(MPIRUN.split()) if system == "mpi" else ()
    )
    return script("hop.py", built) if workload.program == "python-hop" else built


def runtime_knobs(system: str, mode: str) -> Knobs:
    """The settings of a system that matter in every workload."""
    if not system.startswith("timely"):
        return {}
    if mode == "threads":
        return {"wait": ("spin",), "malloc": ("mimalloc", "system"), "channels": ("typed", "bytes")}
    return {"wait": ("park", "yield", "spin"), "malloc": ("mimalloc", "system")}


def runs_in(system: str, mode: str) -> bool:
    return mode == "threads" or system not in ("tbb", "single-thread")


@cache
def build(target: Program) -> str:
    """Builds a program. Returns why it is missing, or nothing."""
    if target.publisher and (missing := build(target.publisher)):
        return missing
    for tool in (target.build[0], *target.launcher[:1]):
        if tool != str(PYTHON) and shutil.which(tool) is None:
            return f"{tool} is not installed"
    if not target.path.exists():
        print(f"bench: building {target.path.name}", file=sys.stderr, flush=True)
    # Cargo finds the flags in .cargo/config.toml by the working folder.
    done = subprocess.run(
        target.build, cwd=PEERS, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    if done.returncode == 0:
        return ""
    if "unknown target" in done.stdout:
        return f"{BUILD.relative_to(ROOT)} was configured without it"
    print(done.stdout[-4000:], file=sys.stderr)
    return "it does not build"


def build_together(targets: Iterable[Program]) -> None:
    """Lets Ninja build in parallel. `build` then finds out which ones failed."""
    every = sorted({target.build for target in targets if target.build[0] == "cmake"})
    for start, commands in itertools.groupby(every, key=lambda command: command[:-1]):
        known = (Path(start[2]) / "build.ninja").read_text()
        names = [command[-1] for command in commands if f"build {command[-1]}:" in known]
        if names:
            subprocess.run([*start, *names], stdout=sys.stderr)


def output(*command: str) -> str:
    if shutil.which(command[0]) is None:
        return ""
    return subprocess.run(command, capture_output=True, text=True, cwd=ROOT).stdout


def commit() -> str:
    described = output("git", "describe", "--always", "--abbrev=12", "--dirty=, with changes")
    return described.strip() or "unknown"


@cache
def version(system: str) -> str:
    def crate(name: str) -> str:
        lock = (workspace(system) / "Cargo.lock").read_text()
        return search(rf'name = "{name}"\nversion = "(.*)"', lock)

    def search(pattern: str, text: str) -> str:
        found = re.search(pattern, text)
        return found.group(1) if found else "unknown"

    if system in CRATES:
        names = ["timely", "columnar"] if system == "timely-columnar" else [CRATES[system][1]]
        rustc = search(r"(rustc \S+)", output("rustc", "--version"))
        return ", ".join([*(f"{name} {crate(name)}" for name in names), rustc])
    if system in SCRIPTS:
        package = SCRIPTS[system][1]
        number = output(str(PYTHON), "-c", f"import {package}; print({package}.__version__)")
        return f"{package} {number.strip()}"
    if system == "mpi":
        return "Open MPI " + search(r"\) (\S+)", output("mpirun", "--version"))
    cxx = search(r"CMAKE_CXX_COMPILER:\w+=(.*)", (BUILD / "CMakeCache.txt").read_text())
    compiler = search(r"(.+)", output(cxx, "--version"))
    if system == "tbb":
        return f"oneTBB {search(r'(.+)', output('pkg-config', '--modversion', 'tbb'))}, {compiler}"
    return compiler + (", -O2" if system == "millrace-O2" else ", -O3 -march=native")
