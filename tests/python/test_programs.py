"""Python between C++ programs and the shell's commands."""

import datetime
import sys
from pathlib import Path

import millrace
import pyarrow as pa
import pyarrow.parquet
import pytest

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
AT = datetime.datetime(2025, 3, 14, 9, tzinfo=datetime.timezone.utc)
TICKS = pa.table({"price": [1.5, 2], "id": [7, 8], "sold": [None, True], "at": [AT, AT]})


def exchange(start, table, subscriber_first):
    if subscriber_first:
        (peer := start("python_peer", "in", "out")).stdout.readline()
    with millrace.Writer("in", table.schema) as out:
        out.send(table, time=5)
    if not subscriber_first:
        peer = start("python_peer", "in", "out")
    if peer.wait() != 0:
        raise millrace.Error(peer.stderr.read())
    return list(millrace.Reader("out"))


@pytest.mark.parametrize("subscriber_first", [True, False])
def test_flat_structs_go_both_ways_by_their_names(start, subscriber_first):
    [(time, batch)] = exchange(start, TICKS, subscriber_first)
    assert (time, batch.to_pylist()) == (5, TICKS.to_pylist())
    assert batch.schema.field("at").type == pa.timestamp("s", "UTC")


@pytest.mark.parametrize("subscriber_first", [True, False])
@pytest.mark.parametrize(
    ("ids", "problem"),
    [([7, None], "has a null"), ([7, 2**40], "cannot hold"), (["a", "b"], "does not go into")],
)
def test_what_a_struct_cannot_hold_is_an_error(start, subscriber_first, ids, problem):
    with pytest.raises(millrace.Error, match=f"column 'id'.* {problem}"):
        exchange(start, TICKS.set_column(1, "id", [ids]), subscriber_first)


def test_feed_fails_the_stream_if_its_command_fails(start):
    assert start("millrace", "feed", "b", "--", "sh", "-c", "echo x; exit 3").wait() == 1
    reader = millrace.Reader("b")
    assert reader.receive()[1].to_pydict() == {"value": ["x"]}
    with pytest.raises(millrace.Error, match="lost a publisher"):
        list(reader)


def test_text_that_is_not_utf8_comes_only_as_binary(start):
    assert start("millrace", "feed", "s", "--subscribers", "2", "--", "printf", r"\377").wait() == 0
    strict, lenient = millrace.Reader("s"), millrace.Reader("s", strings="binary")
    with pytest.raises(millrace.Error, match="not UTF-8"):
        list(strict)
    assert pa.table(lenient)["value"].to_pylist() == [b"\xff"]


@pytest.mark.parametrize("last_row", ["", "east,soon,1,1,"])
def test_the_example_pipeline_sums_or_fails_as_a_whole(start, last_row):
    rows = "east,2025-03-14,2,1.50,\nwest,2025-03-15,1,10,0.25\n" * 50_000
    Path("sales.csv").write_text(f"Shop,Day,Units,Price,Discount\n{rows}{last_row}")
    flags = ("--workers", "2", "--placement", "none")
    programs = [
        start("sales_total", *flags, "takings", "totals.csv"),
        start(sys.executable, EXAMPLES / "sales_stage.py", "sales", "takings"),
        start("sales_read", *flags, "sales", "sales.csv"),
    ]
    assert [program.wait() for program in programs] == [1 if last_row else 0] * 3
    totals = [] if last_row else ["east,15000000", "west,37500000"]
    assert sorted(Path("totals.csv").read_text().split()) == sorted(["shop,cents", *totals])


def test_parquet_goes_in_and_out(start):
    pyarrow.parquet.write_table(TICKS, "in.parquet")
    programs = [
        start(sys.executable, EXAMPLES / "parquet.py", "in", "in.parquet", "in"),
        start("python_peer", "in", "out"),
        start(sys.executable, EXAMPLES / "parquet.py", "out", "out", "out.parquet"),
    ]
    assert [program.wait() for program in programs] == [0] * 3
    assert pyarrow.parquet.read_table("out.parquet").to_pylist() == TICKS.to_pylist()
