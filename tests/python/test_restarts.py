"""Python stages that are killed and come back."""

import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import millrace
import pyarrow as pa
import pytest

STAGE = Path(__file__).resolve().parents[2] / "examples" / "pipeline_stage.py"


def test_a_successor_gets_what_was_not_acknowledged():
    with millrace.Writer("s", pa.schema({"n": pa.int64()})) as out:
        for n in range(6):
            out.send(pa.table({"n": [n]}), time=n)
            out.advance_to(n + 1)
    with millrace.Reader("s", acknowledges=True) as reader:
        with pytest.raises(millrace.Error, match="cannot be acknowledged yet"):
            reader.acknowledge(4)
        assert len(list(reader)) == 6
        reader.acknowledge(4)
    with millrace.Reader("s", acknowledges=True) as reader:
        assert [at for at, _ in reader] == [4, 5]
        reader.acknowledge()
    assert not list(Path().glob("millrace-stream.*"))


def test_the_pipeline_writes_the_same_however_often_its_python_stage_is_killed(start):
    kills = int(os.environ.get("MILLRACE_KILLS", "4"))
    seconds = 1200 * (kills + 2)
    readings = [(at, f"s{(at + n) % 5}", at * n % 100 - 9) for at in range(seconds) for n in (1, 2)]
    Path("in").write_text("".join(f"{at} {sensor} {value}\n" for at, sensor, value in readings))
    sums = Counter()
    for at, sensor, value in readings:
        sums[at // 60 * 60, sensor] += max(value, 0)
    expected = "".join(f"{at} {sensor} {total}\n" for (at, sensor), total in sorted(sums.items()))

    def written():
        return Path("out").stat().st_size if Path("out").exists() else 0

    aggregate = ("pipeline_aggregate", "--checkpoint", "saved", "--checkpoint-every", "5ms")
    os.mkfifo("lines")
    os.mkfifo("end")  # The stream ends only after the last kill.
    start("sh", "-c", "exec cat in end >lines")
    parse = start("sh", "-c", "exec pipeline_parse raw <lines")
    printer = start("pipeline_print", "totals", "out")
    for left in range(kills, -1, -1):
        stage = start(sys.executable, STAGE, "raw", "readings")
        summer = start(*aggregate, "--workers", str(1 + left % 3), "--placement", "none")
        if left:
            goal = len(expected) * (kills - left + random.random()) / (kills + 2)
            while written() <= goal or not Path("millrace-stream.readings").exists():
                assert stage.poll() is None, stage.stderr.read()
                time.sleep(0.001)
            stage.kill()
            assert stage.wait() == -signal.SIGKILL
            try:  # It may have started after that, and then waits for the next publisher.
                summer.wait(1)
            except subprocess.TimeoutExpired:
                summer.kill()
                summer.wait()
            else:
                assert "lost a publisher" in summer.stderr.read()
    Path("end").write_text("")
    assert [program.wait() for program in (parse, stage, summer, printer)] == [0] * 4
    assert Path("out").read_text() == expected
