"""Runs clang-tidy on every C++ source: tidy.py BUILD_FOLDER [SOURCE_FOLDER...].

Most of clang-tidy's time goes into headers, so the sources of one target are checked as one
unit, in sorted order. File-local names must therefore be unique within a target.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


@dataclass
class Unit:
    sources: set[Path] = field(default_factory=set)
    flags: list[str] = field(default_factory=list)


def read_units(build: Path) -> dict[str, Unit]:
    units: dict[str, Unit] = defaultdict(Unit)
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        end = words.index("-o")
        target = re.search(r"CMakeFiles/(.+?)\.dir/", words[end + 1])
        assert target is not None
        if Path(entry["file"]).resolve().is_relative_to(ROOT / "build"):
            continue  # Another project's.
        unit = units[target.group(1)]
        unit.sources.add(Path(entry["file"]).resolve())
        unit.flags = [word for word in words[1:end] if not word.startswith(("-W", "--param"))]
    return units


def check(build: Path, name: str, unit: Unit) -> bool:
    source = build / f"tidy_{name}.cpp"
    source.write_text("".join(f'#include "{path}"\n' for path in sorted(unit.sources)))
    command = ["clang-tidy-19", "--quiet", f"--config-file={ROOT / '.clang-tidy'}", str(source)]
    start = time.monotonic()
    result = subprocess.run(
        [*command, "--", "-std=c++20", "-w", *unit.flags], capture_output=True, text=True
    )
    print(f"clang-tidy {name}: {time.monotonic() - start:.0f} s", flush=True)
    if result.returncode != 0:
        print(result.stdout + result.stderr, flush=True)
    return result.returncode == 0


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    folders = [Path(folder).resolve() for folder in sys.argv[2:]] or [ROOT]
    seen: set[Path] = set()
    chosen: list[tuple[str, Unit]] = []
    # Largest first, which also checks a source that two targets share only once.
    for name, unit in sorted(read_units(build).items(), key=lambda u: (-len(u[1].sources), u[0])):
        unit.sources -= seen
        seen |= unit.sources
        if any(path.is_relative_to(folder) for path in unit.sources for folder in folders):
            chosen.append((name, unit))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return 0 if all(list(pool.map(lambda item: check(build, *item), chosen))) else 1


if __name__ == "__main__":
    sys.exit(main())
