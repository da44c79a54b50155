# SPDX-License-Identifier: BSD-3-Clause
"""The libfabric provider beside libfabric's shm, and Open MPI on it beside its other paths."""

import os
import re
import time
from dataclasses import dataclass

from .bench import Bench
from .commands import Command, failure_of, output_of
from .method import Row
from .network import Faster
from .probes import Unit, figure_from, ucx_environment

MELT = "/usr/share/lammps/examples/melt/in.melt"


def with_provider(bench: Bench) -> dict[str, str]:
    return {**os.environ, "FI_PROVIDER_PATH": str(bench.build)}


@dataclass(frozen=True)
class LocalProvider:
    label: str
    mode: str
    number: int

    def measure(self, bench: Bench, unit: Unit) -> float:
        program = bench.own_program("fabric_pair")
        command: Command = [program, self.label, self.mode, self.number, *bench.cores]
        return figure_from(float(output_of(command, with_provider(bench))), self.number, unit)


@dataclass(frozen=True)
class OpenMpi:
    """One of its paths."""

    label: str
    options: str

    def run(self, bench: Bench, *words: str | int | os.PathLike[str]) -> str:
        environment = with_provider(bench) | ucx_environment()
        if self is ON_UCX:
            environment["LD_LIBRARY_PATH"] = str(bench.peers / "lib")
        launcher = ["mpirun.openmpi", "--allow-run-as-root", *self.options.split()]
        return output_of([*launcher, *map(str, words)], environment)


ON_WEFT = OpenMpi(
    "Weft", "--mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include weft --mca btl self"
)
ON_ITS_OWN = OpenMpi("its shm", "--mca pml ob1 --mca btl vader,self")
ON_UCX = OpenMpi(
    "UCX", "--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any --mca btl self"
)


@dataclass(frozen=True)
class TwoRanks:
    path: OpenMpi
    mode: str
    size: int
    count: int

    @property
    def label(self) -> str:
        return self.path.label

    def measure(self, bench: Bench, unit: Unit) -> float:
        program = [str(bench.own_program("mpi_pair")), self.mode, str(self.size), str(self.count)]
        first, second = (["-np", "1", "taskset", "-c", str(core), *program] for core in bench.cores)
        output = self.path.run(bench, "--bind-to", "none", "--oversubscribe", *first, ":", *second)
        # UCX's log goes to standard output too, with a time in brackets before each line.
        (seconds,) = (line for line in output.splitlines() if line[:1].isdigit())
        return figure_from(float(seconds), self.size, unit)


@dataclass(frozen=True)
class Lammps:
    """Four ranks on the bench's two cores."""

    path: OpenMpi
    whole_job: bool

    @property
    def label(self) -> str:
        return self.path.label

    def measure(self, bench: Bench, unit: Unit) -> float:
        # Two slots, so that Open MPI knows that it is short of cores on any machine.
        job = [
            "--host",
            "localhost:2",
            "--oversubscribe",
            "-np",
            "4",
            "lmp",
            "-in",
            MELT,
            "-log",
            "none",
        ]
        start = time.monotonic()
        loop = re.search(r"Loop time of (\S+)", self.path.run(bench, *job))
        if not loop:
            raise failure_of(["mpirun", *job], "LAMMPS gave no time")
        return time.monotonic() - start if self.whole_job else float(loop[1])


def beside_shm(name: str, unit: Unit, mode: str, number: int) -> Row:
    weft, shm = (LocalProvider(provider, mode, number) for provider in ("weft", "shm"))
    return Row(f"provider, {name}", unit, weft, shm)


def open_mpi(name: str, unit: Unit, size: int, count: int) -> Row:
    mode = "pingpong" if unit is Unit.usec else "stream"
    weft, own, ucx = (TwoRanks(path, mode, size, count) for path in (ON_WEFT, ON_ITS_OWN, ON_UCX))
    return Row(f"Open MPI, {name}", unit, weft, Faster(own, ucx))


def lammps(name: str, whole_job: bool) -> Row:
    weft, own = (Lammps(path, whole_job) for path in (ON_WEFT, ON_ITS_OWN))
    return Row(f"Open MPI, LAMMPS on 4 ranks, {name}", Unit.seconds, weft, own)


PROVIDER_ROWS = (
    beside_shm("8 B latency", Unit.usec, "pingpong", 8),
    beside_shm("4 KiB latency", Unit.usec, "pingpong", 4096),
    beside_shm("8 B rate", Unit.mmsg_per_s, "stream", 8),
    beside_shm("1 MiB bandwidth", Unit.gb_per_s, "stream", 2**20),
    beside_shm("8 B latency, 900 receives posted", Unit.usec, "posted", 900),
    beside_shm("8 B latency, 900 messages waiting", Unit.usec, "waiting", 900),
    open_mpi("8 B latency", Unit.usec, 8, 20_000),
    open_mpi("4 KiB latency", Unit.usec, 4096, 4_000),
    open_mpi("8 B rate", Unit.mmsg_per_s, 8, 64_000),
    open_mpi("1 MiB bandwidth", Unit.gb_per_s, 2**20, 128),
    lammps("time steps", whole_job=False),
    lammps("whole job", whole_job=True),
)
