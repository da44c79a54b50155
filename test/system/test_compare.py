# SPDX-License-Identifier: BSD-3-Clause
"""buildtools/compare's arithmetic and refusals. Nothing is measured here."""

import os
import sys
from pathlib import Path
from xml.etree import ElementTree

from harness import ROOT, SystemTest

sys.path.insert(0, str(ROOT / "buildtools"))

from comparison import curves, failover
from comparison.links import Iperf3, WeftByDefault
from comparison.method import Pair, Row
from comparison.probes import UcxPerftest, Unit, Weft
from comparison.side_by_side import rounds_in
from comparison.table import result_line

COMPARE = ROOT / "buildtools" / "compare"


def words_in(picture: Path) -> set[str]:
    return {text.strip() for text in ElementTree.parse(picture).getroot().itertext()}


class Compare(SystemTest):
    def test_the_ratio_is_the_median_of_the_pairs_not_that_of_the_medians(self) -> None:
        row = Row("rate", Unit.mmsg_per_s, Weft(""), UcxPerftest("", 8, 1))
        self.assertEqual(
            result_line(row, [Pair(10, 5), Pair(30, 20), Pair(40, 10)]),
            "| rate | 30 M/s | UCX: 10 M/s | 2.00 | 1.50-4.00 |  |",
        )

    def test_ucx_figures_are_converted(self) -> None:
        output = "overall_lat,overall_bw,overall_mr\n[1.5] UCX WARN a, b\n 0.25,1000,4000000\n"
        for unit, figure in {Unit.usec: 0.25, Unit.gb_per_s: 1.048576, Unit.mmsg_per_s: 4}.items():
            self.assertAlmostEqual(UcxPerftest.figure_in(output, unit), figure)

    def test_curves_are_drawn_and_listed(self) -> None:
        lines = ["[1.5] UCX WARN a"]
        for test, _ in curves.TESTS.values():
            lines += [f"{test}:8 1e-7 1e-7 2e-7 4e-7"] * 2 + [f"{test}:8 3e-7 9e-7 8e-7 6e-7"]
            lines += [f"{test}:2048 1e-7 2.56e-8 1e-6 5.12e-8", f"{test}:16 3e-7 1e-7 4e-7 5e-7"]
        sweep = curves.Sweep(rounds_in("\n".join(lines)))
        self.assertIn("| 8 | 0.1 (0.50, **1.50**) |", sweep.table())
        self.assertIn("| 2048 | 0.0256 (0.50, -) | 0.0256 (0.50, -) | 80 (0.50, -) |", sweep.table())
        self.assertIn("| 16 | 0.1 (-, 0.25) |", sweep.table())
        picture = self.scratch_directory() / "it's `drawn`.svg"
        curves.draw(sweep.panels(), picture)
        self.assertLessEqual({*curves.TITLES.values(), *curves.COLOURS, "2 KiB", "80"}, words_in(picture))

    def test_rates_on_links_are_in_megabits(self) -> None:
        weft = WeftByDefault.figure_in('{"gb_per_s": 0.25}', Unit.mbit_per_s)
        iperf3 = Iperf3.figure_in('{"end": {"sum_received": {"bits_per_second": 1.234e9}}}')
        row = Row("rate", Unit.mbit_per_s, Weft(""), Weft("", label="peer"))
        self.assertIn("| 2000 Mb/s | peer: 1230 Mb/s | 1.62 |", result_line(row, [Pair(weft, iperf3)]))

    def test_a_pause_is_measured_and_drawn(self) -> None:
        arrivals = [at / 1024 for at in range(1100) if not 256 <= at < 512]
        timeline = failover.Timeline(arrivals, events=[0.25, 0.5])
        self.assertEqual(timeline.longest_pause(), 257 / 1024)
        full = 1024 * failover.MESSAGE_BYTES * 8 / 1e6
        self.assertEqual(timeline.rates(0.25), {0: full, 0.25: 0, 0.5: full, 0.75: full})
        picture = self.scratch_directory() / "failover.svg"
        failover.draw(timeline, picture)
        self.assertLessEqual({failover.TITLE, *failover.EVENT_LABELS}, words_in(picture))

    def test_bad_input(self) -> None:
        self.assert_refused(self.execute(COMPARE, "--pairs", 0), "--pairs")
        self.assert_refused(self.execute(COMPARE, "--pairs", "x"), "--pairs")
        self.assert_refused(self.execute(COMPARE, "--only", "nothing"), "8 B latency")
        self.assert_refused(self.execute(COMPARE, "--curves", "/nowhere/a.svg"), "cannot write")
        self.assert_refused(self.execute(COMPARE, "--failover", "/nowhere/a.svg"), "cannot write")
        self.assert_refused(self.execute(COMPARE, "--curves", "a", "--failover", "b"), "not allowed")
        cause = "ucx_perftest" if len(os.sched_getaffinity(0)) > 1 else "one core"
        self.assert_refused(self.execute(COMPARE, "--peers", self.scratch_directory()), cause)
