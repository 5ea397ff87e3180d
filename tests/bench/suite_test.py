"""The benchmark driver, with shell commands in place of the benchmark programs."""

import json
import os
import tempfile
import unittest
from pathlib import Path
from xml.etree import ElementTree

from suite import measure, publish
from suite.__main__ import problems
from suite.results import Result
from suite.workloads import PERIOD, WORKLOADS

CPUS = sorted(os.sched_getaffinity(0))


def untimed(system: str) -> Result:
    return {"workload": "exchange", "mode": "threads", "system": system, "workers": 2, "scale": 1}


def timed(system: str, ns: float, checksum: int = 7) -> Result:
    return {
        **untimed(system),
        "ns_per_op": ns,
        "min_ns_per_op": ns,
        "max_ns_per_op": ns * 1.5,
        "checksum": checksum,
        "op": "record",
        "peak_bytes": 1 << 20,
        "version": "1",
        "machine": "a machine",
    }


class SuiteTest(unittest.TestCase):
    def test_a_thinned_system_runs_whole_periods(self) -> None:
        thinned = [(w, e.thinning) for w in WORKLOADS for e in w.peers if e.thinning > 1]
        self.assertTrue(thinned)
        for workload, thinning in thinned:
            for quick in (False, True):
                sizes = workload.sized(workers=2, scale=10, quick=quick)
                for key in ("warmup", "rounds"):
                    self.assertEqual(sizes[key] % (thinning * PERIOD), 0, workload.name)

    def test_workers_lines_are_combined(self) -> None:
        lines = [
            {"ns": 5, "checksum": 1, "pid": 1, "peak_bytes": 30, "allocations": 1},
            {"ns": 9, "checksum": 2, "pid": 1, "peak_bytes": 20, "allocations": 2},
            {"ns": 0, "checksum": 4, "pid": 2, "peak_bytes": 100},
        ]
        sample = measure.execute(["printf", "%s\n", *map(json.dumps, lines)], CPUS, 60)
        self.assertEqual(sample, {"ns": 9, "checksum": 7, "allocations": 3, "peak_bytes": 130})

    def test_a_program_that_fails_or_hangs_gives_no_sample(self) -> None:
        with self.assertRaisesRegex(measure.RunFailed, "status 3: broken"):
            measure.execute(["sh", "-c", "echo broken >&2; exit 3"], CPUS, 60)
        with self.assertRaises(measure.RunTooLong):
            measure.execute(["sleep", "600"], CPUS, 0.05)

    def test_different_checksums_fail_and_a_missing_peer_does_not(self) -> None:
        missing: Result = {**untimed("tbb"), "missing": "not installed"}
        self.assertEqual(problems([timed("millrace", 1), timed("timely", 2), missing]), [])
        self.assertIn("checksums differ", problems([timed("millrace", 1), timed("floor", 1, 8)])[0])

    def test_publishing_replaces_only_the_marked_part_and_names_losses(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            page, saved = Path(folder, "page.md"), Path(folder, "saved.jsonl")
            page.write_text(f"before\n{publish.BEGIN}\nstale\n{publish.END}\nafter\n")
            results = [timed("millrace", 2), timed("timely", 8), timed("<a|b>", 1)]
            saved.write_text("\n".join(map(json.dumps, results)))
            publish.publish([saved], page)
            text = page.read_text()
            self.assertTrue(text.startswith("before\n") and text.endswith("after\n"))
            self.assertNotIn("stale", text)
            self.assertIn("| 2.00 ns/record | 50% | 1 MiB | timely 4.00x (50%, 1 MiB); ", text)
            self.assertIn("; &lt;a\\|b&gt; 0.50x", text)
            self.assertIn("takes 0.50 of millrace's time", text)
            labels = list(ElementTree.parse(page.with_suffix(".svg")).getroot().itertext())
            self.assertLessEqual({"<a|b>", "4.00x"}, set(labels))

            saved.write_text("{}")
            with self.assertRaisesRegex(ValueError, "saved.jsonl:1"):
                publish.publish([saved], page)
            self.assertEqual(page.read_text(), text)


if __name__ == "__main__":
    unittest.main()
