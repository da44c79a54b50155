# SPDX-License-Identifier: BSD-3-Clause
"""Weft's allreduce beside Open MPI's on its own shared memory."""

from dataclasses import replace

from .method import Row
from .probes import Unit, Weft
from .provider import ON_ITS_OWN, TwoRanks


def allreduce(name: str, size: int, count: int, options: str) -> Row:
    weft = Weft(f"--mode allreduce --size {size} {options}", processes="--procs 2")
    mpi = TwoRanks(replace(ON_ITS_OWN, label="Open MPI"), "allreduce", size, count)
    return Row(f"allreduce, {name}", Unit.usec, weft, mpi)


COLLECTIVE_ROWS = (
    allreduce("8 B", 8, 40_000, ""),
    allreduce("1 MiB", 2**20, 100, ""),
    allreduce("1 MiB, pool buffers", 2**20, 100, "--pool"),
)
