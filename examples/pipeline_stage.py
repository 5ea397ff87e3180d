"""A stage between pipeline_parse and pipeline_aggregate, which drops negative readings.

It passes on each of the others exactly once, however often it is killed: pipeline_stage.py FROM TO.
"""

import sys

import millrace
import pyarrow
import pyarrow.compute

END = 2**64 - 1


def run(source: str, target: str) -> None:
    schema = pyarrow.schema({"sensor": pyarrow.string(), "value": pyarrow.int64()})
    with millrace.Writer(target, schema) as out:
        if out.time == END:  # Its predecessor had only to close the stream.
            return
        with millrace.Reader(source, acknowledges=True) as readings:
            while not readings.ended:
                if (received := readings.receive()) and received[0] >= out.time:
                    time, batch = received
                    out.send(batch.filter(pyarrow.compute.field("value") >= 0), time=time)
                out.advance_to(max(out.time, readings.frontier))
                readings.acknowledge()  # The times before the frontier are in `out`.


if __name__ == "__main__":
    run(*sys.argv[1:])
