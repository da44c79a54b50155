# SPDX-License-Identifier: BSD-3-Clause
"""How a row is measured."""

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
class Row:
    name: str
    unit: Unit
    weft: Probe
    reference: Probe

    def measure_pair(self, bench: Bench) -> Pair:
        weft = self.weft.measure(bench, self.unit)
        # A host that moves virtual cores about moves every latency; the floor shows by how much.
        floor = FLOOR.measure(bench, self.unit) if self.unit is Unit.usec else None
        return Pair(weft, self.reference.measure(bench, self.unit), floor)
