# SPDX-License-Identifier: BSD-3-Clause
"""Latency and bandwidth on shared memory against the size of a message, drawn with gnuplot."""

import subprocess
from collections.abc import Mapping
from pathlib import Path

from .bench import Bench
from .commands import Failure
from .probes import Probe, UcxPerftest, Unit, Weft
from .provider import LocalProvider

SIZES = tuple(8 * 4**step for step in range(11))
COLOURS = {"Weft": "#d55e00", "UCX": "#0072b2", "libfabric": "#009e73"}
TITLES = {
    Unit.usec: "Latency in µs (lower is better)",
    Unit.gb_per_s: "Bandwidth in GB/s (higher is better)",
}

Figures = Mapping[int, list[float]]
"""For each size, a figure for each library of COLOURS."""


def probes_for(unit: Unit, size: int) -> tuple[Probe, ...]:
    mode, test = ("pingpong", "tag_lat") if unit is Unit.usec else ("stream", "tag_bw")
    # About as long as weft-testpmd's run.
    count = 2**30 // (size + (4096 if unit is Unit.usec else 512))
    weft = Weft(f"--mode {mode} --size {size}")
    return weft, UcxPerftest(test, size, count), LocalProvider("shm", mode, size)


def measure(bench: Bench, unit: Unit, runs: int) -> Figures:
    """The best run of each: a host that moves virtual cores about would make medians zigzag."""
    best = min if unit is Unit.usec else max

    def best_at(size: int) -> list[float]:
        probes = probes_for(unit, size)
        rounds = [[probe.measure(bench, unit) for probe in probes] for _ in range(runs)]
        return [best(figures) for figures in zip(*rounds, strict=True)]

    return {size: best_at(size) for size in SIZES}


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
        set encoding utf8
        set terminal svg size 900,340 font 'sans-serif,13' background 'white'
        set multiplot layout 1,{len(panels)}
        set logscale x 2
        set xrange [{SIZES[0]}:{SIZES[-1]}]
        set xtics nomirror ('8 B' 8, '128 B' 2**7, '2 KiB' 2**11, '32 KiB' 2**15, \\
            '512 KiB' 2**19, '8 MiB' 2**23)
        set grid lc '#dddddd' lt 1
        set key top left reverse Left
        {"".join(panel(unit, figures) for unit, figures in panels.items())}
        unset multiplot"""
    try:
        drawn = subprocess.run("gnuplot", input=script.encode(), stdout=subprocess.PIPE, check=True)
        picture.write_bytes(drawn.stdout)
    except (OSError, subprocess.CalledProcessError) as error:
        raise Failure(f"cannot draw {str(picture)!r}: {error}; it needs gnuplot-nox") from error


def table(panels: Mapping[Unit, Figures]) -> str:
    heads = ["Bytes", *(f"{name}, {unit.value}" for unit in panels for name in COLOURS)]
    rows = (
        [str(size), *(f"{figure:.4g}" for figures in panels.values() for figure in figures[size])]
        for size in next(iter(panels.values()))
    )
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (heads, ["---"] * len(heads), *rows))
