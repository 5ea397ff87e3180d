"""The files that workloads read. They are made once, under the build folder."""

import json
import random
from pathlib import Path

COLUMNS = ("id", "at", "shop", "product", "units", "price", "note")
# Rows repeat after this many, but for their ids.
DISTINCT_ROWS = 100_000


def sales_file(folder: Path, suffix: str, rows: int, keys: int) -> Path:
    """Sales as CSV or JSON Lines. One row in eight has a note that CSV must quote."""
    path = folder / f"sales-{rows}-{keys}.{suffix}"
    if path.exists():
        return path
    pick = random.Random(1).randrange
    ends = []
    for _ in range(DISTINCT_ROWS):
        at = f"2025-{pick(1, 13):02}-{pick(1, 29):02}T{pick(24):02}:{pick(60):02}:{pick(60):02}"
        note = 'left at the "side" door, as asked' if pick(8) == 0 else ""
        row = (at, f"shop-{pick(keys)}", f"P{pick(10**6)}", pick(1, 200), pick(10**5) / 100, note)
        if suffix == "csv":
            quoted = '"' + note.replace('"', '""') + '"' if note else ""
            ends.append(",".join([*map(str, row[:-1]), quoted]))
        else:
            members = dict(zip(COLUMNS[1:], row, strict=True))
            ends.append(json.dumps(members, separators=(",", ":"))[1:])
    start = "" if suffix == "csv" else '{"id":'
    folder.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_suffix(".part")
    with unfinished.open("w") as file:
        file.write(",".join(COLUMNS) + "\n" if suffix == "csv" else "")
        file.writelines(f"{start}{i},{ends[i % DISTINCT_ROWS]}\n" for i in range(rows))
    return unfinished.rename(path)
