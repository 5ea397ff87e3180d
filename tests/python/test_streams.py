"""Python at both ends of a stream."""

import datetime
import decimal
import signal
import sys
import threading
import time

import duckdb
import millrace
import polars
import pyarrow as pa
import pytest

DAY = datetime.datetime(2025, 3, 14)
TABLE = pa.table(
    {
        "a, {b}@%": [1, None, 3],
        "text": ["é", None, "more than twelve letters"],
        "flag": [True, None, False],
        "day": [DAY.date(), None, None],
        "at": pa.array([DAY, DAY, None], pa.timestamp("us", "UTC")),
        "money": [decimal.Decimal("1.25"), None, decimal.Decimal("-3")],
        "bytes": [b"\xff", b"", None],
        "lists": [[["x"], None], None, [[None, "y"]]],
        "nested": [None, {"x": 1.5, "y": None}, {"x": None, "y": "z"}],
    }
)


def publish(data, schema, name="s"):
    with millrace.Writer(name, schema) as out:
        out.send(data)


@pytest.mark.parametrize("table", [TABLE, TABLE.slice(1), TABLE.slice(0, 0)])
def test_a_table_comes_back_as_it_was(table):
    publish(table, table.schema)
    back = pa.table(millrace.Reader("s"))
    back.validate(full=True)
    assert back.equals(table)


def test_polars_and_duckdb_write_and_read():
    frame = polars.from_arrow(TABLE).with_columns(polars.col("text").cast(polars.Categorical))
    publish(frame, TABLE.schema, "a")
    assert polars.DataFrame(millrace.Reader("a")).equals(polars.from_arrow(TABLE))
    publish(duckdb.sql("select sum(range) n from range(10)"), pa.schema({"n": pa.int64()}), "b")
    reader = millrace.Reader("b")  # noqa: F841
    assert duckdb.sql("select n + 1 from reader").fetchall() == [(46,)]
    with pytest.raises(Exception, match="read to its end"):
        duckdb.sql("select n from reader").fetchall()


def test_times_and_progress_arrive_and_an_exception_is_no_end():
    reader = millrace.Reader("s")
    with pytest.raises(ZeroDivisionError), millrace.Writer("s", TABLE.schema) as out:
        with pytest.raises(TimeoutError):
            reader.receive(timeout=0.01)
        out.advance_to(4)
        assert (reader.receive(), reader.frontier) == (None, 4)
        out.send(TABLE, time=6)
        with pytest.raises(millrace.Error, match="times before 4 are complete"):
            out.send(TABLE, time=3)
        raise ZeroDivisionError
    assert reader.receive()[0] == 6
    with pytest.raises(millrace.Error, match="lost a publisher"):
        list(reader)


def test_a_reader_may_keep_all_and_waits_without_the_gil():
    table = pa.table({"n": pa.array(range(200_000)), "s": ["abc"] * 200_000})

    def write():
        with millrace.Writer("s", table.schema) as out:
            for epoch in range(20):
                out.send(table)
                out.advance_to(epoch + 1)

    writer = threading.Thread(target=write)
    writer.start()
    kept = list(millrace.Reader("s"))
    writer.join()
    for epoch in range(20):
        assert pa.Table.from_batches(batch for at, batch in kept if at == epoch).equals(table)


def test_a_reader_that_leaves_takes_no_later_time_with_it():
    with millrace.Writer("s", TABLE.schema) as out:
        out.send(TABLE)
        out.send(TABLE, time=1)
        with millrace.Reader("s") as first:
            assert first.receive()[0] == 0
        second = millrace.Reader("s")
    assert [at for at, _ in second] == [1]


def test_a_waiting_daemon_thread_lets_python_exit(start):
    slow_exit = "class Slow:\n def __del__(self, sleep=time.sleep): sleep(0.3)\nslow = Slow()"
    wait = "threading.Thread(target=list, args=[millrace.Reader('s')], daemon=True).start()"
    program = f"import millrace, threading, time\n{slow_exit}\n{wait}\ntime.sleep(0.1)"
    assert start(sys.executable, "-c", program).wait() == 0


def test_a_full_stream_times_out_and_says_how_much_went():
    table = pa.table({"n": pa.array(range(5_000_000))})
    with millrace.Writer("s", table.schema) as out, pytest.raises(TimeoutError) as caught:
        out.send(table, timeout=0.2)
    assert pa.table(millrace.Reader("s")).equals(table.slice(0, caught.value.rows_sent))


@pytest.mark.parametrize("published", [False, True])
@pytest.mark.parametrize("wait", ["list(reader)", "pyarrow.table(reader)"])
def test_ctrl_c_ends_a_wait(start, wait, published):
    # pyarrow imports pandas at its first table, and the signal is not meant for that.
    program = f"""
import millrace, pyarrow, signal
def interrupt_once(*_):
    signal.signal(2, signal.SIG_IGN)
    raise KeyboardInterrupt
signal.signal(2, interrupt_once)
table = pyarrow.table({{"n": [1]}})
reader = millrace.Reader("s")
writer = millrace.Writer("s", table.schema) if {published} else None
try:
    try:
        print(flush=True)
        {wait}
    except OSError:
        print("Python handles the signal at its next call")
except KeyboardInterrupt:
    print("interrupted")
"""
    child = start(sys.executable, "-c", program)
    child.stdout.readline()
    while child.poll() is None:
        time.sleep(0.3)
        child.send_signal(signal.SIGINT)
    output = child.stdout.read()
    assert output.endswith("interrupted\n")
    assert published or output == "interrupted\n"
