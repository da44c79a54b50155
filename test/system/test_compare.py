# SPDX-License-Identifier: BSD-3-Clause
"""buildtools/compare's arithmetic and refusals. Nothing is measured here."""

import os
import sys
from xml.etree import ElementTree

from harness import ROOT, SystemTest

sys.path.insert(0, str(ROOT / "buildtools"))

from comparison import curves
from comparison.method import AtLeast, AtMost, Pair, Row
from comparison.probes import UcxPerftest, Unit, Weft
from comparison.table import result_line

COMPARE = ROOT / "buildtools" / "compare"


class Compare(SystemTest):
    def test_the_ratio_is_the_median_of_the_pairs_not_that_of_the_medians(self) -> None:
        row = Row("rate", Unit.mmsg_per_s, Weft(""), UcxPerftest("", 8, 1), AtLeast(2.5))
        self.assertEqual(
            result_line(row, [Pair(10, 5), Pair(30, 20), Pair(40, 10)]),
            "| rate | 30 M/s | UCX: 10 M/s | 2.00 | 1.50-4.00 |  | at least 2.5 | **missed** |",
        )

    def test_a_high_floor_raises_a_latency_target(self) -> None:
        target = AtMost(0.85, or_of_floor=1.15)
        self.assertTrue(target.is_met([Pair(0.8, 1, floor=0.1)]))
        self.assertFalse(target.is_met([Pair(0.9, 1, floor=0.7)]))
        self.assertTrue(target.is_met([Pair(0.9, 1, floor=0.8)]))
        self.assertFalse(AtMost(0.85).is_met([Pair(0.9, 1, floor=0.8)]))

    def test_ucx_figures_are_converted(self) -> None:
        output = "overall_lat,overall_bw,overall_mr\n[1.5] UCX WARN a, b\n 0.25,1000,4000000\n"
        for unit, figure in {Unit.usec: 0.25, Unit.gb_per_s: 1.048576, Unit.mmsg_per_s: 4}.items():
            self.assertAlmostEqual(UcxPerftest.figure_in(output, unit), figure)

    def test_curves_are_drawn_and_listed(self) -> None:
        panels = {
            Unit.usec: {8: [0.1, 0.2, 0.3], 2048: [1, 2, 3]},
            Unit.gb_per_s: {8: [4, 5, 6], 2048: [70, 80, 90]},
        }
        self.assertIn("| 2048 | 1 | 2 | 3 | 70 | 80 | 90 |", curves.table(panels))
        picture = self.scratch_directory() / "it's `drawn`.svg"
        curves.draw(panels, picture)
        words = [text.strip() for text in ElementTree.parse(picture).getroot().itertext()]
        self.assertLessEqual({*curves.TITLES.values(), *curves.COLOURS, "2 KiB", "80"}, set(words))

    def test_bad_input(self) -> None:
        self.assert_refused(self.execute(COMPARE, "--pairs", 0), "--pairs")
        self.assert_refused(self.execute(COMPARE, "--pairs", "x"), "--pairs")
        self.assert_refused(self.execute(COMPARE, "--only", "nothing"), "8 B latency")
        self.assert_refused(self.execute(COMPARE, "--curves", "/nowhere/a.svg"), "cannot write")
        cause = "ucx_perftest" if len(os.sched_getaffinity(0)) > 1 else "one core"
        self.assert_refused(self.execute(COMPARE, "--peers", self.scratch_directory()), cause)
