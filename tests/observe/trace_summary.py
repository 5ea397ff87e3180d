"""Reads a trace as strict JSON, checks its order, and prints what each worker did."""

import json
import sys
from collections import Counter, defaultdict
from pathlib import Path


def main() -> None:
    events = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
    workers = {e["tid"]: e["args"]["name"] for e in events if e.get("name") == "thread_name"}
    open_slices: dict[int, list[str]] = defaultdict(list)
    latest: dict[int, float] = defaultdict(float)
    records: Counter[tuple[int, str]] = Counter()
    for event in events:
        if event["ph"] == "M":
            continue
        thread = event["tid"]
        assert event["ts"] >= latest[thread], event
        latest[thread] = event["ts"]
        if event["ph"] == "B":
            open_slices[thread].append(event["name"])
        elif event["ph"] == "E":
            records[thread, open_slices[thread].pop()] += event.get("args", {}).get("records", 0)
        elif event["name"].startswith("dataflow"):
            print(f"{workers[thread]}: {event['name']}")
    print(f"{len(workers)} workers in {len({e['pid'] for e in events if 'tid' in e})} processes")
    for (thread, name), count in records.items():
        print(f"{workers[thread]}: {name} took {count}.")
    for thread, names in open_slices.items():
        for name in names:
            print(f"{workers[thread]}: still in {name}")


if __name__ == "__main__":
    main()
