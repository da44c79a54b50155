# SPDX-License-Identifier: BSD-3-Clause
"""Latency and bandwidth on shared memory against the size of a message: tables and a picture."""

import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median, median_low

from .bench import Bench
from .commands import Failure
from .mpi import TRANSPORTS
from .probes import Unit, figure_from, size_text
from .table import line, rounded
from .turn_taking import FLOOR, WEFT, Contest, Native, Rounds, joined, rivals_in

# With the first size of each of Weft's protocols, and the last before rendezvous.
SIZES = sorted({*(2**power for power in range(3, 23)), 49, 3072, 8193, 20480, 32767})
LISTED_SIZES = (8, 64, 512, 2**12, 2**15, 2**18, 2**20, 2**22)
ROUNDS_A_RUN = 9
CONTESTS: Mapping[str, Contest] = {
    "Native API": Native({"weft": WEFT, "ucx": "UCX", "shm-provider": "libfabric"}),
    "Open MPI": TRANSPORTS,
}
COLOURS = {WEFT: "#d55e00", "UCX": "#0072b2", "libfabric": "#009e73", "its shm": "#cc79a7"}


@dataclass(frozen=True)
class Curve:
    name: str
    test: str
    unit: Unit


LATENCY = Curve("Latency", "pingpong,touched", Unit.usec)
BANDWIDTH = Curve("Bandwidth", "window,touched", Unit.gb_per_s)
CURVES = (LATENCY, Curve("Both ways at once", "exchange,touched", Unit.usec), BANDWIDTH)
DRAWN = {
    LATENCY: "latency in µs (lower is better)",
    BANDWIDTH: "bandwidth in GB/s (higher is better)",
}


class Sweep:
    """All rounds of one contest. A host moves virtual cores about, and the floor tells where to."""

    def __init__(self, name: str, tests: Mapping[str, Rounds]) -> None:
        self.name = name
        self.tests = tests
        self.sizes = sorted({int(test.partition(":")[2]) for test in tests})
        self.labels = [label for label in next(iter(tests.values())) if label != FLOOR]
        self.usual_floor = median_low(floor for each in tests.values() for floor in each[FLOOR])

    def rounds(self, curve: Curve, size: int) -> Rounds:
        return self.tests[f"{curve.test}:{size}"]

    def figure(self, curve: Curve, size: int, label: str) -> float:
        """From the rounds with the usual floor, if any, so that the sizes compare."""
        rounds = self.rounds(curve, size)
        usual = [
            seconds
            for seconds, floor in zip(rounds[label], rounds[FLOOR], strict=True)
            if 1 / 1.5 <= floor / self.usual_floor < 1.5
        ]
        return figure_from(median(usual or rounds[label]), size, curve.unit)

    def share(self, curve: Curve, size: int) -> float:
        """Weft's time as a share of the fastest rival's, from all rounds."""
        rounds = self.rounds(curve, size)
        pairs = zip(rounds[WEFT], rounds[rivals_in(rounds)[0]], strict=True)
        return median(weft / rival for weft, rival in pairs)

    def cell(self, curve: Curve, size: int) -> str:
        return f"{rounded(self.figure(curve, size, WEFT))} ({self.share(curve, size):.2f})"

    def worst(self, curve: Curve) -> str:
        share, size = max((self.share(curve, size), size) for size in self.sizes)
        return f"{share:.2f}, at {size_text(size)}"

    def report(self) -> str:
        listed = (size for size in self.sizes if size in LISTED_SIZES)
        rows = (
            [self.name, *(f"{curve.name}, {curve.unit.value}" for curve in CURVES)],
            ["---"] * (1 + len(CURVES)),
            *([size_text(size), *(self.cell(curve, size) for curve in CURVES)] for size in listed),
            [f"Worst share of {len(self.sizes)} sizes", *map(self.worst, CURVES)],
        )
        table = "\n".join(map(line, rows))
        return f"The usual floor is {self.usual_floor * 1e6:.3g} us.\n\n{table}"

    def panel(self, curve: Curve) -> str:
        rows = "".join(
            f"{size} {' '.join(str(self.figure(curve, size, label)) for label in self.labels)}\n"
            for size in self.sizes
        )
        lines = (
            f"$figures using 1:{column} with linespoints lw 2 pt 7 ps 0.5 "
            f"lc '{COLOURS[label]}' t '{label}'"
            for column, label in enumerate(self.labels, 2)
        )
        return f"""
            $figures << END\n{rows}END
            set title '{self.name}: {DRAWN[curve]}'
            {"set" if curve.unit is Unit.usec else "unset"} logscale y
            plot {", ".join(lines)}"""


def measure(bench: Bench, runs: int) -> list[Sweep]:
    tests = [f"{curve.test}:{size}" for curve in CURVES for size in SIZES]
    return [
        Sweep(name, joined(contest.run(bench, tests, ROUNDS_A_RUN) for _ in range(runs)))
        for name, contest in CONTESTS.items()
    ]


def draw(sweeps: Sequence[Sweep], picture: Path) -> None:
    script = f"""
        set multiplot layout {len(sweeps)},{len(DRAWN)}
        set logscale x 2
        set xrange [{SIZES[0]}:{SIZES[-1]}]
        set xtics nomirror ('8 B' 8, '128 B' 2**7, '2 KiB' 2**11, '32 KiB' 2**15, \\
            '256 KiB' 2**18, '4 MiB' 2**22)
        set key top left reverse Left
        {"".join(sweep.panel(curve) for sweep in sweeps for curve in DRAWN)}
        unset multiplot"""
    plot(script, picture, rows=len(sweeps))


def plot(commands: str, picture: Path, rows: int = 1) -> None:
    """Runs gnuplot's commands, in the style that the manual's pictures share."""
    script = f"""
        set encoding utf8
        set terminal svg size 900,{340 * rows} font 'sans-serif,13' background 'white'
        set grid lc '#dddddd' lt 1
        {commands}"""
    try:
        drawn = subprocess.run("gnuplot", input=script.encode(), stdout=subprocess.PIPE, check=True)
        picture.write_bytes(drawn.stdout)
    except (OSError, subprocess.CalledProcessError) as error:
        raise Failure(f"cannot draw {str(picture)!r}: {error}; it needs gnuplot-nox") from error
