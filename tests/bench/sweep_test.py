"""The schedule and the page of `./dev bench --sweep`, for made-up machines and results."""

import contextlib
import io
import json
import tempfile
import unittest
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from unittest import mock
from xml.etree import ElementTree

from suite import __main__ as driver
from suite import machine, measure, sweep, sweep_page, systems
from suite.machine import Cpu
from suite.results import Result

# 2 sockets, 24 nodes, 48 L3 groups and 192 cores. CPUs n and n + 192 share a core.
LARGE = [Cpu(n, n % 192, n % 192 // 4, n % 192 // 8, n % 192 // 96) for n in range(384)]
COUNTS = [1, 2, 3, 4, 8, 16, 32, 64, 96, 128, 192, 256, 384]


def placed(cpus: list[Cpu], placement: str) -> dict[int, tuple[int, ...]]:
    return {len(p.cpus): p.cpus for p in sweep.schedule(cpus) if placement in p.placements}


def made_up_sweep() -> sweep_page.Sweep:
    results: list[Result] = []
    for point in sweep.schedule(LARGE):
        workers, sockets = len(point.cpus), len({LARGE[cpu].socket for cpu in point.cpus})
        for workload in sweep.WORKLOADS:
            for system, slowness in zip(sweep.SYSTEMS, (1, 5), strict=True):
                growth = 400 * workers**0.6 if workload == "epoch" else 0.5 / workers**0.8
                ns = slowness * sockets * growth
                results.append(
                    {
                        "workload": workload,
                        "mode": "threads",
                        "system": system,
                        "workers": workers,
                        "scale": 1,
                        "placements": list(point.placements),
                        "ns_per_op": ns,
                        "min_ns_per_op": ns * 0.9,
                        "max_ns_per_op": ns * 1.3,
                        "op": "epoch" if workload == "epoch" else "record",
                        "peak_bytes": workers << 22,
                        "version": "made up",
                    }
                )
    facts = {"Machine": "made up", "Topology": machine.describe_topology(LARGE)}
    return sweep_page.Sweep(facts, sweep.landmarks(LARGE), len(results), False, [], results)


def parsed(page: str) -> ElementTree.Element:
    return ElementTree.fromstring(page)


def warnings(page: ElementTree.Element) -> list[str]:
    return [element.text or "" for element in page.findall(".//p[@class='warning']")]


class ScheduleTest(unittest.TestCase):
    def test_both_placements_have_the_powers_of_two_and_each_level_of_the_machine(self) -> None:
        self.assertEqual(list(sweep.landmarks(LARGE).values()), [4, 8, 96, 192, 384])
        for placement in sweep.PLACEMENTS:
            self.assertEqual(list(placed(LARGE, placement)), COUNTS)

    def test_compact_fills_each_level_and_takes_second_threads_last(self) -> None:
        for count, cpus in placed(LARGE, "compact").items():
            self.assertEqual(cpus, tuple(range(count)))

    def test_spread_is_even_at_each_level(self) -> None:
        for count, cpus in placed(LARGE, "spread").items():
            for level, groups in (("socket", 2), ("node", 24), ("l3", 48), ("core", 192)):
                used = Counter(getattr(LARGE[cpu], level) for cpu in cpus)
                self.assertEqual(len(used), min(count, groups), (count, level))
                self.assertLessEqual(max(used.values()) - min(used.values()), 1, (count, level))

    def test_placements_that_choose_the_same_cpus_run_once(self) -> None:
        points = sweep.schedule(LARGE)
        self.assertEqual([len(p.cpus) for p in points if len(p.placements) == 2], [1, 192, 384])
        self.assertRegex(sweep.announce(points, entrants=10, repeats=3), "^690 runs")

    def test_only_usable_cpus_are_used_and_no_more_than_asked_for(self) -> None:
        few = [LARGE[n] for n in (5, 6, 100, 101, 197)]
        self.assertEqual(list(placed(few, "compact")), [1, 2, 3, 4, 5])
        self.assertEqual(placed(few, "compact")[4], (5, 6, 100, 101))
        self.assertEqual(placed(few, "spread")[2], (5, 100))
        self.assertEqual(sweep.schedule(LARGE[:1]), [sweep.Point((0,), sweep.PLACEMENTS)])
        self.assertEqual({len(p.cpus) for p in sweep.schedule(LARGE, 6)}, {1, 2, 3, 4, 6})

    def test_the_topology_is_read_from_the_kernels_files(self) -> None:
        files = {
            "topology/thread_siblings_list": "13,205",
            "topology/core_siblings_list": "8-95,200-287",
            "cache/index2/level": "2",
            "cache/index2/shared_cpu_list": "13,205",
            "cache/index3/level": "3",
            "cache/index3/shared_cpu_list": "12-15,204-207",
            "node17/cpulist": "",
        }
        with tempfile.TemporaryDirectory() as folder:
            for name, content in files.items():
                path = Path(folder, "cpu205", name)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(content + "\n")
            cpus = machine.read_cpus({205, 3}, Path(folder))
        self.assertEqual(cpus, [Cpu(3, 3, 0, 0, 0), Cpu(205, 13, 12, 17, 8)])


class CommandTest(unittest.TestCase):
    def test_every_system_makes_the_announced_runs_on_the_same_cpus(self) -> None:
        runs: dict[str, list[tuple[int, ...]]] = {"millrace": [], "timely": []}

        def execute(command: list[str], cpus: list[int], limit: float) -> dict[str, int]:
            self.assertIn(f"workers={len(cpus)}", command)
            runs["timely" if command[0] == "env" else "millrace"].append(tuple(cpus))
            return {"ns": 10**9, "checksum": 0, "peak_bytes": 1}

        said = io.StringIO()
        with (
            tempfile.TemporaryDirectory() as folder,
            mock.patch.object(machine, "read_cpus", return_value=LARGE),
            mock.patch.object(measure, "execute", execute),
            mock.patch.object(systems, "build_together"),
            mock.patch.object(systems, "build", return_value=""),
            mock.patch.object(systems, "version", return_value="1"),
            contextlib.redirect_stdout(io.StringIO()),
            contextlib.redirect_stderr(said),
        ):
            path = Path(folder, "page.html")
            words = ["--sweep", "--quick", "--page", str(path), "loop", "epoch"]
            self.assertEqual(driver.run(driver.parse_arguments(words)), [])
            saved = json.loads(parsed(path.read_text()).findtext(".//pre") or "")
        self.assertEqual(runs["millrace"], [p.cpus for p in sweep.schedule(LARGE) for _ in "ab"])
        self.assertEqual(runs["timely"], runs["millrace"])
        self.assertIn("bench: 92 runs", said.getvalue())
        self.assertEqual((saved["planned"], len(saved["results"])), (92, 92))
        self.assertEqual([r["cpus"] for r in saved["results"][4:12:4]], ["0-1", "0,96"])

    def test_what_cannot_be_swept_is_refused(self) -> None:
        for words, reason in ((["--sweep", "stream"], "two workers"), (["--page=a"], "--sweep")):
            with contextlib.redirect_stderr(io.StringIO()) as said, self.assertRaises(SystemExit):
                driver.parse_arguments(words)
            self.assertIn(reason, said.getvalue().splitlines()[-1])


class PageTest(unittest.TestCase):
    def test_each_workload_has_a_chart_with_every_point_inside_it(self) -> None:
        page = parsed(sweep_page.page(made_up_sweep()))
        charts = page.findall(".//svg")
        self.assertEqual(len(charts), len(sweep.WORKLOADS))
        self.assertEqual(warnings(page), [])
        for chart in charts:
            points = chart.findall("circle[title]")
            self.assertEqual(len(points), 2 * 2 * len(COUNTS))
            for point in points:
                self.assertTrue(sweep_page.LEFT < float(point.attrib["cx"]) < sweep_page.RIGHT)
                self.assertTrue(sweep_page.TOP < float(point.attrib["cy"]) < sweep_page.BOTTOM)
            self.assertLessEqual({"384", "node", "timely", "spread"}, set(chart.itertext()))

    def test_text_is_escaped_and_the_json_reads_back(self) -> None:
        hostile = '</pre><script src="x">&amp;'
        done = made_up_sweep()
        done.facts[hostile] = hostile
        done.problems.append(hostile)
        done.landmarks[hostile] = 2
        done.results[0].update(
            {"workload": hostile, "system": hostile, "op": hostile, "version": hostile}
        )
        page = parsed(sweep_page.page(done))
        self.assertEqual(page.findall(".//script") + page.findall(".//*[@src]"), [])
        self.assertEqual(warnings(page), [hostile])
        self.assertEqual(json.loads(page.findtext(".//pre") or ""), asdict(done))

    def test_a_page_says_what_is_missing_failed_or_unfinished(self) -> None:
        done = made_up_sweep()
        del done.results[3:]
        del done.results[1]["ns_per_op"], done.results[1]["min_ns_per_op"]
        del done.results[2]["ns_per_op"], done.results[2]["min_ns_per_op"]
        done.results[1]["missing"] = "cargo is not installed"
        done.results[2]["failed"] = "no result within 120 s"
        done.quick = True
        page = parsed(sweep_page.page(done))
        self.assertRegex(" ".join(warnings(page)), "--quick.*3 of 230.*cargo is not installed")
        self.assertEqual(len(page.findall(".//svg")), 1)
        self.assertIn("no result within 120 s", [cell.text for cell in page.iter("td")])


if __name__ == "__main__":
    unittest.main()
