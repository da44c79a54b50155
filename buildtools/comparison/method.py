# SPDX-License-Identifier: BSD-3-Clause
"""A row's result, and the rows whose two sides are separate programs."""

from collections.abc import Sequence
from dataclasses import dataclass

from .bench import Bench
from .probes import FLOOR, Probe, Unit


@dataclass(frozen=True)
class Pair:
    """Figures that were taken one right after the other."""

    weft: float
    reference: float
    floor: float | None = None

    @property
    def ratio(self) -> float:
        return self.weft / self.reference


@dataclass(frozen=True)
class Result:
    label: str
    """Of the reference."""
    pairs: Sequence[Pair]
    spread: tuple[float, float]
    """Of the pairs' ratios."""
    slower: Sequence[tuple[str, float]] = ()
    """The other references' labels and figures."""


@dataclass(frozen=True)
class Row:
    """The two programs run in turn. Its spread is the whole range."""

    name: str
    unit: Unit
    weft: Probe
    reference: Probe

    def measure_pair(self, bench: Bench) -> Pair:
        weft = self.weft.measure(bench, self.unit)
        # A host that moves virtual cores about moves every latency; the floor shows by how much.
        floor = FLOOR.measure(bench, self.unit) if self.unit is Unit.usec else None
        return Pair(weft, self.reference.measure(bench, self.unit), floor)

    def result_of(self, pairs: Sequence[Pair]) -> Result:
        ratios = [pair.ratio for pair in pairs]
        return Result(self.reference.label, pairs, (min(ratios), max(ratios)))

    def measure(self, bench: Bench, runs: int) -> Result:
        return self.result_of([self.measure_pair(bench) for _ in range(runs)])
