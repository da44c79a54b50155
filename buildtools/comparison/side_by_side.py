# SPDX-License-Identifier: BSD-3-Clause
"""Runs the program in sweep/, which has Weft, UCX and libfabric take turns in two processes."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

from .bench import Bench
from .commands import Command, output_of
from .method import Pair
from .probes import Unit, figure_from, ucx_environment

ROUNDS_A_RUN = 3


class Round(NamedTuple):
    """Seconds, taken within a few milliseconds of each other."""

    floor: float
    weft: float
    ucx: float
    libfabric: float


def rounds_in(output: str) -> dict[str, list[Round]]:
    rounds = defaultdict(list)
    # UCX's log goes to standard output too, with a time in brackets before each line.
    for test, *seconds in (line.split() for line in output.splitlines() if line[:1].isalpha()):
        rounds[test].append(Round(*map(float, seconds)))
    return rounds


def run(bench: Bench, tests: Sequence[str]) -> dict[str, list[Round]]:
    command: Command = [bench.own_program("sweep"), *bench.cores, ROUNDS_A_RUN, *tests]
    return rounds_in(output_of(command, ucx_environment()))


@dataclass(frozen=True)
class Column:
    """One of a round's figures, as a probe."""

    label: str
    test: str
    size: int

    def figure_in(self, rounds: Sequence[Round], unit: Unit, column: str = "") -> float:
        seconds = median(getattr(each, column or self.label.lower()) for each in rounds)
        return figure_from(seconds, self.size, unit)

    def rounds(self, bench: Bench) -> list[Round]:
        (rounds,) = run(bench, [f"{self.test}:{self.size}"]).values()
        return rounds

    def measure(self, bench: Bench, unit: Unit) -> float:
        return self.figure_in(self.rounds(bench), unit)


@dataclass(frozen=True)
class SideBySideRow:
    """Both figures of a pair come from one run."""

    name: str
    unit: Unit
    reference: Column

    def measure_pair(self, bench: Bench) -> Pair:
        rounds = self.reference.rounds(bench)
        weft, reference, floor = (
            self.reference.figure_in(rounds, self.unit, column) for column in ("weft", "", "floor")
        )
        return Pair(weft, reference, floor if self.unit is Unit.usec else None)
