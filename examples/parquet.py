"""Parquet in and out: parquet.py in FILE STREAM, or parquet.py out STREAM FILE."""

import sys

import millrace
import pyarrow.parquet


def publish(path: str, stream: str) -> None:
    file = pyarrow.parquet.ParquetFile(path)
    with millrace.Writer(stream, file.schema_arrow) as out:
        for batch in file.iter_batches():
            out.send(batch)


def save(stream: str, path: str) -> None:
    reader = millrace.Reader(stream)
    with pyarrow.parquet.ParquetWriter(path, reader.schema) as out:
        for _, batch in reader:
            out.write_batch(batch)


if __name__ == "__main__":
    {"in": publish, "out": save}[sys.argv[1]](sys.argv[2], sys.argv[3])
