# SPDX-License-Identifier: BSD-3-Clause
"""How a row is measured and judged."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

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
class AtLeast:
    ratio: float

    def is_met(self, pairs: Sequence[Pair]) -> bool:
        return median(pair.ratio for pair in pairs) >= self.ratio

    def __str__(self) -> str:
        return f"at least {self.ratio:g}"


@dataclass(frozen=True)
class AtMost:
    ratio: float
    or_of_floor: float = 0

    def is_met(self, pairs: Sequence[Pair]) -> bool:
        return median(pair.weft / self.limit(pair) for pair in pairs) <= 1

    def limit(self, pair: Pair) -> float:
        return max(self.ratio * pair.reference, self.or_of_floor * (pair.floor or 0))

    def __str__(self) -> str:
        alternative = f", or {self.or_of_floor:g} of the floor" if self.or_of_floor else ""
        return f"at most {self.ratio:g}{alternative}"


@dataclass(frozen=True)
class Row:
    name: str
    unit: Unit
    weft: Probe
    reference: Probe
    target: AtLeast | AtMost | None = None

    def measure_pair(self, bench: Bench) -> Pair:
        weft = self.weft.measure(bench, self.unit)
        # A host that moves virtual cores about moves every latency; the floor shows by how much.
        floor = FLOOR.measure(bench, self.unit) if self.unit is Unit.usec else None
        return Pair(weft, self.reference.measure(bench, self.unit), floor)
