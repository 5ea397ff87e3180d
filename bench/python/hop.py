"""`python-hop`: Python receives batches of two columns from another process, and sums them."""

import fcntl
import os
import subprocess
import sys
from collections.abc import Iterator

import millrace
import pyarrow
from harness import ALL_ROUNDS, ARGS, time_rounds

CPUS = sorted(os.sched_getaffinity(0))


def from_millrace() -> Iterator[pyarrow.RecordBatch]:
    name = f"bench-hop-{os.getpid()}"
    reader = millrace.Reader(name, publisher_timeout=10)
    subprocess.Popen([ARGS["publisher"], *sys.argv[1:], f"stream={name}"])
    return (batch for _, batch in reader)


def from_pipe() -> Iterator[pyarrow.RecordBatch]:
    """Arrow's C++ writer sends a batch that is already in columns, over the largest pipe."""
    source, target = os.pipe()
    fcntl.fcntl(target, fcntl.F_SETPIPE_SZ, 1 << 20)
    if os.fork() == 0:
        os.sched_setaffinity(0, CPUS[-1:])
        keys = range(int(ARGS["records"]))
        schema = pyarrow.schema({"key": pyarrow.uint64(), "value": pyarrow.uint64()})
        batch = pyarrow.record_batch([keys, [3 * key for key in keys]], schema=schema)
        with pyarrow.ipc.new_stream(os.fdopen(target, "wb", buffering=0), batch.schema) as out:
            for _ in range(ALL_ROUNDS):
                out.write_batch(batch)
        os._exit(0)
    os.close(target)
    return iter(pyarrow.ipc.open_stream(os.fdopen(source, "rb")))


batches = from_millrace() if "publisher" in ARGS else from_pipe()
os.sched_setaffinity(0, CPUS[:1])
in_lists = "publisher" in ARGS and ARGS["layout"] == "columns"


def total(column: pyarrow.Array) -> int:
    return int((column.values if in_lists else column).to_numpy().sum())


time_rounds(lambda: sum(map(total, next(batches).columns)))
assert next(batches, None) is None
os.wait()
