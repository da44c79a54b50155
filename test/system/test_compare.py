# SPDX-License-Identifier: BSD-3-Clause
"""buildtools/compare's arithmetic and refusals. Nothing is measured here."""

import os
import sys
from pathlib import Path
from xml.etree import ElementTree

from harness import ANY_PORT, ROOT, TESTPMD, SystemTest

sys.path.insert(0, str(ROOT / "buildtools"))

from comparison import curves, failover
from comparison.commands import Failure, await_ready, running
from comparison.links import Iperf3
from comparison.main import in_batches, select_rows
from comparison.method import Pair, Row
from comparison.probes import UcxPerftest, Unit, Weft, testpmd_figure
from comparison.table import result_line
from comparison.turn_taking import WEFT, Native, TurnRow, joined, rounds_in

COMPARE = ROOT / "buildtools" / "compare"
LABELS = {"floor": "floor", "weft": WEFT, "ucx": "UCX", "shm": "libfabric"}


def printed(test: str, *rounds: tuple[float, ...]) -> str:
    """As the programs of turns/ print them. A round has microseconds, in the order of LABELS."""
    lines = (f"{test} {name} {usec}e-6\n" for each in rounds for name, usec in zip(LABELS, each))
    return "[1.5] UCX WARN a\n" + "".join(lines)


def words_in(picture: Path) -> set[str]:
    return {text.strip() for text in ElementTree.parse(picture).getroot().itertext()}


class Compare(SystemTest):
    def test_the_ratio_is_the_median_of_the_pairs_not_that_of_the_medians(self) -> None:
        row = Row("rate", Unit.mmsg_per_s, Weft(""), UcxPerftest("", 8, 1))
        self.assertEqual(
            result_line(row, row.result_of([Pair(10, 5), Pair(30, 20), Pair(40, 10)])),
            "| rate | 30 M/s | UCX: 10 M/s | 2.00 | 1.50-4.00 |  |",
        )

    def test_rounds_pair_weft_with_the_rival_that_is_usually_faster(self) -> None:
        runs = (
            printed("t:8", (0.1, 1, 4, 2), (0.1, 2, 1, 4), (0.1, 3, 8, 4)),
            printed("t:8", (0.1, 4, 9, 4), (0.1, 5, 9, 25)),
        )
        rounds = joined(rounds_in(run, LABELS) for run in runs)["t:8"]
        latency = TurnRow("latency", Unit.usec, Native(LABELS), "t", 8)
        self.assertEqual(
            result_line(latency, latency.result_of(rounds)),
            "| latency | 3 us | libfabric: 4 us; UCX: 8 us | 0.50 | 0.50-0.75 | 0.1 us (30.00) |",
        )
        rate = TurnRow("rate", Unit.mmsg_per_s, Native(LABELS), "t", 8)
        self.assertEqual(
            result_line(rate, rate.result_of(rounds)),
            "| rate | 0.333 M/s | libfabric: 0.25 M/s; UCX: 0.125 M/s | 2.00 | 1.33-2.00 |  |",
        )

    def test_without_a_rival_weft_stands_beside_the_floor(self) -> None:
        rounds = rounds_in(printed("t:8", (0.1, 0.3), (0.1, 0.3)), LABELS)["t:8"]
        row = TurnRow("tail", Unit.usec, Native(LABELS), "t", 8)
        self.assertIn("| 0.3 us | floor: 0.1 us | 3.00 |", result_line(row, row.result_of(rounds)))

    def test_rows_share_processes_until_one_has_filled_the_queues(self) -> None:
        batches = in_batches(select_rows(["provider, 8 B", "allreduce, 8 B", "testpmd, 8 B rate, one"]))
        self.assertEqual(
            [[row.test for row in each] if isinstance(each, list) else each.name for each in batches],
            [
                "testpmd, 8 B rate, one message a call",
                ["allreduce"],
                ["pingpong,touched", "window,touched", "pingpong,touched,posted"],
                ["pingpong,touched,waiting"],
            ],
        )

    def test_ucx_figures_are_converted(self) -> None:
        output = "overall_lat,overall_bw,overall_mr\n[1.5] UCX WARN a, b\n 0.25,1000,4000000\n"
        for unit, figure in {Unit.usec: 0.25, Unit.gb_per_s: 1.048576, Unit.mmsg_per_s: 4}.items():
            self.assertAlmostEqual(UcxPerftest.figure_in(output, unit), figure)

    def test_curves_are_drawn_and_listed(self) -> None:
        output = ""
        for curve in curves.CURVES:
            # In the last round the cores are far apart. That counts for the share alone.
            output += printed(f"{curve.test}:8", (0.1, 0.1, 0.2, 0.4), (0.3, 0.9, 0.6, 0.8))
            output += printed(f"{curve.test}:4096", (0.1, 0.0512, 1, 0.1024))
            output += printed(f"{curve.test}:49", (0.1, 0.5, 0.4, 0.5))
        sweeps = [curves.Sweep(name, rounds_in(output, LABELS)) for name in curves.CONTESTS]
        self.assertEqual(
            sweeps[0].report().splitlines()[-3:],
            [
                "| 8 B | 0.1 (1.00) | 0.1 (1.00) | 0.08 (1.00) |",
                "| 4 KiB | 0.0512 (0.50) | 0.0512 (0.50) | 80 (0.50) |",
                "| Worst share of 3 sizes | 1.25, at 49 B | 1.25, at 49 B | 1.25, at 49 B |",
            ],
        )
        picture = self.scratch_directory() / "it's `drawn`.svg"
        curves.draw(sweeps, picture)
        titles = {f"{name}: {words}" for name in curves.CONTESTS for words in curves.DRAWN.values()}
        self.assertLessEqual({*titles, WEFT, "UCX", "libfabric", "2 KiB", "80"}, words_in(picture))

    def test_rates_on_links_are_in_megabits(self) -> None:
        weft = testpmd_figure('{"gb_per_s": 0.25}', Unit.mbit_per_s)
        iperf3 = Iperf3.figure_in('{"end": {"sum_received": {"bits_per_second": 1.234e9}}}')
        row = Row("rate", Unit.mbit_per_s, Weft(""), Weft("", label="peer"))
        result = row.result_of([Pair(weft, iperf3)])
        self.assertIn("| 2000 Mb/s | peer: 1230 Mb/s | 1.62 |", result_line(row, result))

    def test_a_pause_is_measured_and_drawn(self) -> None:
        arrivals = [at / 1024 for at in range(1100) if not 256 <= at < 512]
        timeline = failover.Timeline(arrivals, events=[0.25, 0.5])
        self.assertEqual(timeline.longest_pause(), 257 / 1024)
        full = 1024 * failover.MESSAGE_BYTES * 8 / 1e6
        self.assertEqual(timeline.rates(0.25), {0: full, 0.25: 0, 0.5: full, 0.75: full})
        picture = self.scratch_directory() / "failover.svg"
        failover.draw(timeline, picture)
        self.assertLessEqual({failover.TITLE, *failover.EVENT_LABELS}, words_in(picture))

    def test_a_listener_may_log_first_and_its_error_is_shown(self) -> None:
        command = [TESTPMD, "--log-level=lib.eal:debug", "--", "--listen", ANY_PORT]
        with running(command) as listener:
            self.assertRegex(await_ready(listener.stderr, "listening on ", command), r"^127\.0\.0\.1:\d+$")
        command = [TESTPMD, "--listen", "7400"]
        with running(command) as listener, self.assertRaisesRegex(Failure, "HOST:PORT"):
            await_ready(listener.stderr, "listening on ", command)

    def test_bad_input(self) -> None:
        self.assert_refused(self.execute(COMPARE, "--pairs", 0), "--pairs")
        self.assert_refused(self.execute(COMPARE, "--pairs", "x"), "--pairs")
        self.assert_refused(self.execute(COMPARE, "--only", "nothing"), "8 B latency")
        self.assert_refused(self.execute(COMPARE, "--curves", "/nowhere/a.svg"), "cannot write")
        self.assert_refused(self.execute(COMPARE, "--failover", "/nowhere/a.svg"), "cannot write")
        self.assert_refused(self.execute(COMPARE, "--curves", "a", "--failover", "b"), "not allowed")
        cause = "ucx_perftest" if len(os.sched_getaffinity(0)) > 1 else "one core"
        self.assert_refused(self.execute(COMPARE, "--peers", self.scratch_directory()), cause)
