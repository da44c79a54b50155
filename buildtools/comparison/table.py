# SPDX-License-Identifier: BSD-3-Clause
"""The results, as Markdown."""

import platform
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import median

from .bench import Bench
from .commands import output_of
from .method import Pair, Row
from .side_by_side import SideBySideRow

COLUMNS = ("Measure", "Weft", "Beside", "Ratio", "Spread", "Floor (Weft / floor)")


def line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def processor() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return model[1] if model else platform.machine()


def ucx_version(bench: Bench) -> str:
    found = re.search(r"[Vv]ersion\D*([\d.]+)", output_of([bench.peers / "bin/ucx_info", "-v"]))
    return found[1] if found else "of unknown version"


def heading(bench: Bench, pairs: int) -> str:
    first, second = bench.cores
    libfabric = output_of([bench.own_program("fabric_peer"), "--version"]).strip()
    return (
        f"**{processor()}**, cores {first} and {second}; UCX {ucx_version(bench)}, "
        f"libfabric {libfabric}. Medians of alternating runs, {pairs} of each.\n\n"
        f"{line(COLUMNS)}\n{line('---' for _ in COLUMNS)}"
    )


def floor_cell(pairs: Sequence[Pair]) -> str:
    floors = [(pair.floor, pair.weft / pair.floor) for pair in pairs if pair.floor]
    if not floors:
        return ""
    floor, ratio = map(median, zip(*floors, strict=True))
    return f"{floor:.3g} us ({ratio:.2f})"


def rounded(figures: Iterable[float]) -> str:
    """Their median to three digits, with no exponent for thousands."""
    return f"{float(f'{median(figures):.3g}'):g}"


def result_line(row: Row | SideBySideRow, pairs: Sequence[Pair]) -> str:
    ratios = [pair.ratio for pair in pairs]
    unit = row.unit.value
    return line(
        [
            row.name,
            f"{rounded(pair.weft for pair in pairs)} {unit}",
            f"{row.reference.label}: {rounded(pair.reference for pair in pairs)} {unit}",
            f"{median(ratios):.2f}",
            f"{min(ratios):.2f}-{max(ratios):.2f}",
            floor_cell(pairs),
        ]
    )
