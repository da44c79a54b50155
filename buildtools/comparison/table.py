# SPDX-License-Identifier: BSD-3-Clause
"""The results, as Markdown."""

import platform
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import median

from .bench import Bench
from .commands import output_of
from .method import Pair, Result, Row
from .turn_taking import TurnRow

COLUMNS = ("Measure", "Weft", "Beside", "Ratio", "Spread", "Floor (Weft / floor)")


def line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def processor() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return model[1] if model else platform.machine()


def ucx_version(bench: Bench) -> str:
    found = re.search(r"[Vv]ersion\D*([\d.]+)", output_of([bench.peers / "bin/ucx_info", "-v"]))
    return found[1] if found else "of unknown version"


def heading(bench: Bench, runs: int) -> str:
    first, second = bench.cores
    libfabric = output_of([bench.own_program("fabric_peer"), "--version"]).strip()
    return (
        f"**{processor()}**, cores {first} and {second}; UCX {ucx_version(bench)}, "
        f"libfabric {libfabric}. Runs of each row: {runs}.\n\n"
        f"{line(COLUMNS)}\n{line('---' for _ in COLUMNS)}"
    )


def floor_cell(pairs: Sequence[Pair]) -> str:
    floors = [(pair.floor, pair.weft / pair.floor) for pair in pairs if pair.floor]
    if not floors:
        return ""
    floor, ratio = map(median, zip(*floors, strict=True))
    return f"{floor:.3g} us ({ratio:.2f})"


def rounded(figure: float) -> str:
    """To three digits, with no exponent for thousands."""
    return f"{float(f'{figure:.3g}'):g}"


def result_line(row: Row | TurnRow, result: Result) -> str:
    pairs, unit = result.pairs, row.unit.value
    references = [(result.label, median(pair.reference for pair in pairs)), *result.slower]
    return line(
        [
            row.name,
            f"{rounded(median(pair.weft for pair in pairs))} {unit}",
            "; ".join(f"{label}: {rounded(figure)} {unit}" for label, figure in references),
            f"{median(pair.ratio for pair in pairs):.2f}",
            "{:.2f}-{:.2f}".format(*result.spread),
            floor_cell(pairs),
        ]
    )
