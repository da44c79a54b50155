# SPDX-License-Identifier: BSD-3-Clause
"""Latency and bandwidth on shared memory against the size of a message: a table and a picture."""

import subprocess
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import median

from . import side_by_side
from .bench import Bench
from .commands import Failure
from .probes import Unit, figure_from
from .side_by_side import Round

# With the last and the first size of each of Weft's protocols.
SIZES = sorted({*(2**power for power in range(27)), 48, 49, 8193, 32767})
TESTS = {
    "Latency": ("pingpong,touched", Unit.usec),
    "Latency, unexpected": ("pingpong,touched,unexpected", Unit.usec),
    "Bandwidth": ("stream,touched", Unit.gb_per_s),
    "Bandwidth, unexpected": ("stream,touched,unexpected", Unit.gb_per_s),
}
COLOURS = {"Weft": "#d55e00", "UCX": "#0072b2", "libfabric": "#009e73"}
TITLES = {
    Unit.usec: "Latency in µs (lower is better)",
    Unit.gb_per_s: "Bandwidth in GB/s (higher is better)",
}

Figures = Mapping[int, list[float]]
"""For each size, a figure for each library of COLOURS."""


class Sweep:
    """All rounds. A host moves virtual cores about, and the floor tells where they were."""

    def __init__(self, rounds: Mapping[str, Sequence[Round]]) -> None:
        self.rounds = rounds
        self.sizes = sorted({int(test.partition(":")[2]) for test in rounds})
        self.usual_floor = median(each.floor for test in rounds.values() for each in test)

    def with_floor(self, test: str, size: int, least: float, most: float) -> list[Round]:
        rounds = self.rounds[f"{test}:{size}"]
        return [each for each in rounds if least <= each.floor / self.usual_floor < most]

    def usual(self, test: str, size: int) -> list[Round]:
        return self.with_floor(test, size, 1 / 1.5, 1.5)

    def figures(self, test: str, unit: Unit) -> Figures:
        def at(size: int) -> list[float]:
            rounds = self.usual(test, size) or self.rounds[f"{test}:{size}"]
            _, *libraries = zip(*rounds, strict=True)
            return [figure_from(median(seconds), size, unit) for seconds in libraries]

        return {size: at(size) for size in self.sizes}

    def panels(self) -> dict[Unit, Figures]:
        drawn = (TESTS["Latency"], TESTS["Bandwidth"])
        return {unit: self.figures(test, unit) for test, unit in drawn}

    def cell(self, test: str, unit: Unit, size: int) -> str:
        """Weft's figure, and its time as a share of the faster peer's: usually, and far apart."""

        def share(rounds: Sequence[Round]) -> str:
            if not rounds:
                return "-"
            ratio = median(each.weft / min(each.ucx, each.libfabric) for each in rounds)
            return f"**{ratio:.2f}**" if round(ratio, 2) > 1 else f"{ratio:.2f}"

        usual, far = self.usual(test, size), self.with_floor(test, size, 2.5, 10)
        return f"{self.figures(test, unit)[size][0]:.4g} ({share(usual)}, {share(far)})"

    def table(self) -> str:
        heads = ["Bytes", *(f"{name}, {unit.value}" for name, (_, unit) in TESTS.items())]
        rows = ([str(size), *(self.cell(*of, size) for of in TESTS.values())] for size in self.sizes)
        lines = (heads, ["---"] * len(heads), *rows)
        return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def measure(bench: Bench, runs: int) -> Sweep:
    rounds: dict[str, list[Round]] = defaultdict(list)
    for _ in range(runs):
        for test, _ in TESTS.values():
            for name, found in side_by_side.run(bench, [f"{test}:{at}" for at in SIZES]).items():
                rounds[name] += found
    return Sweep(rounds)


def panel(unit: Unit, figures: Figures) -> str:
    rows = "".join(f"{size} {' '.join(map(str, each))}\n" for size, each in figures.items())
    lines = (
        f"${unit.name} using 1:{column} with linespoints lw 2 pt 7 ps 0.5 lc '{colour}' t '{name}'"
        for column, (name, colour) in enumerate(COLOURS.items(), 2)
    )
    scale = "set logscale y" if unit is Unit.usec else "unset logscale y"
    return f"""
        ${unit.name} << END\n{rows}END
        set title '{TITLES[unit]}'
        {scale}
        plot {", ".join(lines)}"""


def draw(panels: Mapping[Unit, Figures], picture: Path) -> None:
    script = f"""
        set multiplot layout 1,{len(panels)}
        set logscale x 2
        set xrange [{SIZES[0]}:{SIZES[-1]}]
        set xtics nomirror ('8 B' 8, '128 B' 2**7, '2 KiB' 2**11, '32 KiB' 2**15, \\
            '1 MiB' 2**20, '32 MiB' 2**25)
        set key top left reverse Left
        {"".join(panel(unit, figures) for unit, figures in panels.items())}
        unset multiplot"""
    plot(script, picture)


def plot(commands: str, picture: Path) -> None:
    """Runs gnuplot's commands, in the style that the manual's pictures share."""
    script = f"""
        set encoding utf8
        set terminal svg size 900,340 font 'sans-serif,13' background 'white'
        set grid lc '#dddddd' lt 1
        {commands}"""
    try:
        drawn = subprocess.run("gnuplot", input=script.encode(), stdout=subprocess.PIPE, check=True)
        picture.write_bytes(drawn.stdout)
    except (OSError, subprocess.CalledProcessError) as error:
        raise Failure(f"cannot draw {str(picture)!r}: {error}; it needs gnuplot-nox") from error
