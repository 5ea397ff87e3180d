"""A pandas stage between sales_read and sales_total: sales_stage.py FROM TO."""

import sys

import millrace
import pyarrow


def takings(batch: pyarrow.RecordBatch) -> pyarrow.Table:
    sales = batch.to_pandas()
    cents = 100 * sales.units * sales.price * (1 - sales.discount.fillna(0))
    return pyarrow.table({"shop": sales.shop, "cents": cents.round().astype("int64")})


def run(source: str, target: str) -> None:
    schema = pyarrow.schema({"shop": pyarrow.string(), "cents": pyarrow.int64()})
    with millrace.Writer(target, schema) as out, millrace.Reader(source) as sales:
        while not sales.ended:
            if received := sales.receive():
                time, batch = received
                out.send(takings(batch), time=time)
            out.advance_to(sales.frontier)


if __name__ == "__main__":
    run(*sys.argv[1:])
