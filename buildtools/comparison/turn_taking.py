# SPDX-License-Identifier: BSD-3-Clause
"""The rows whose sides take turns every millisecond, in the programs of turns/."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import median, quantiles
from typing import Protocol

from .bench import Bench
from .commands import Command, output_of
from .method import Pair, Result
from .probes import UCX_ON_SHARED_MEMORY, Unit, figure_from

WEFT = "Weft"
FLOOR = "floor"

Rounds = dict[str, list[float]]
"""For WEFT, FLOOR and each rival's label: the seconds of one step, in each round."""


def rounds_in(output: str, labels: Mapping[str, str]) -> dict[str, Rounds]:
    """For each test. It keeps only the contenders that have a label."""
    tests: dict[str, Rounds] = defaultdict(lambda: defaultdict(list))
    # UCX's log goes to standard output too, with a time in brackets before each line.
    for test, name, seconds in (line.split() for line in output.splitlines() if line[:1].isalpha()):
        if name in labels:
            tests[test][labels[name]].append(float(seconds))
    return tests


def joined(runs: Iterable[Mapping[str, Rounds]]) -> dict[str, Rounds]:
    tests: dict[str, Rounds] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        for test, rounds in run.items():
            for label, seconds in rounds.items():
                tests[test][label] += seconds
    return tests


def rivals_in(rounds: Rounds) -> list[str]:
    """The fastest first. Without a rival, Weft stands beside the floor."""
    rivals = [label for label in rounds if label not in (WEFT, FLOOR)] or [FLOOR]
    return sorted(rivals, key=lambda label: median(rounds[label]))


class Contest(Protocol):
    """Who takes turns. Each run has new processes, and so other pages of memory."""

    def run(self, bench: Bench, tests: Sequence[str], rounds: int) -> dict[str, Rounds]: ...


@dataclass(frozen=True)
class Native:
    labels: Mapping[str, str]
    """By the contenders' names in turns/."""

    def run(self, bench: Bench, tests: Sequence[str], rounds: int) -> dict[str, Rounds]:
        program = bench.own_program("native_turns")
        command: Command = [program, *bench.cores, rounds, ",".join(self.labels), *tests]
        environment = {**os.environ, **UCX_ON_SHARED_MEMORY, "FI_PROVIDER_PATH": str(bench.build)}
        return rounds_in(output_of(command, environment), {**self.labels, FLOOR: FLOOR})


@dataclass(frozen=True)
class TurnRow:
    """Each round is a pair, of Weft and the fastest rival. Its spread is the quartiles."""

    name: str
    unit: Unit
    contest: Contest
    test: str
    size: int
    rounds_a_run: int = 41

    def can_follow(self, last: "TurnRow") -> bool:
        """In the same processes, which take longer to start than a row takes to measure."""
        fills_queues = any(f",{what}" in last.test for what in ("posted", "waiting"))
        is_alike = (self.contest, self.rounds_a_run) == (last.contest, last.rounds_a_run)
        return is_alike and not fills_queues

    def result_of(self, rounds: Rounds) -> Result:
        def figures(label: str) -> list[float]:
            return [figure_from(seconds, self.size, self.unit) for seconds in rounds[label]]

        fastest, *slower = rivals_in(rounds)
        pairs = [
            Pair(weft, rival, floor if self.unit is Unit.usec else None)
            for weft, rival, floor in zip(*map(figures, (WEFT, fastest, FLOOR)), strict=True)
        ]
        lower, _, upper = quantiles((pair.ratio for pair in pairs), method="inclusive")
        others = [(label, median(figures(label))) for label in slower]
        return Result(fastest, pairs, (lower, upper), others)


def measure_together(rows: Sequence[TurnRow], bench: Bench, runs: int) -> list[Result]:
    """The rows have one contest, and share its processes."""
    tests = [f"{row.test}:{row.size}" for row in rows]
    found = joined(rows[0].contest.run(bench, tests, rows[0].rounds_a_run) for _ in range(runs))
    return [row.result_of(found[test]) for row, test in zip(rows, tests, strict=True)]
