# SPDX-License-Identifier: BSD-3-Clause
"""Open MPI's jobs: on Weft's component, on its own shared memory, and on UCX."""

import contextlib
import os
import re
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from .bench import Bench
from .commands import Command, failure_of, output_of, rest_of_output, running
from .probes import UCX_ON_SHARED_MEMORY, Unit
from .turn_taking import FLOOR, WEFT, Rounds, joined, rounds_in

MELT = "/usr/share/lammps/examples/melt/in.melt"


@dataclass(frozen=True)
class OpenMpi:
    """One of its transports."""

    label: str
    options: str

    def command(self, job: Command) -> Command:
        return ["mpirun.openmpi", "--allow-run-as-root", *self.options.split(), *job]

    def environment(self, bench: Bench) -> dict[str, str]:
        environment = {**os.environ, **UCX_ON_SHARED_MEMORY}
        if self is ON_UCX:
            environment["LD_LIBRARY_PATH"] = str(bench.peers / "lib")
        if self is ON_WEFT:
            folders = f"{bench.build}/lib/ompi:SYSTEM_DEFAULT"
            environment["OMPI_MCA_opal_mca_base_component_path"] = folders
        return environment


ON_WEFT = OpenMpi(WEFT, "--mca pml weft")
ON_ITS_OWN = OpenMpi("its shm", "--mca pml ob1 --mca btl vader,self")
ON_UCX = OpenMpi(
    "UCX", "--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any --mca btl self"
)


def two_ranks(bench: Bench, program: Command) -> Command:
    first: Command = ["-np", 1, "taskset", "-c", bench.cores[0], *program]
    second: Command = ["-np", 1, "taskset", "-c", bench.cores[1], *program]
    return ["--bind-to", "none", "--host", "localhost:2", *first, ":", *second]


@dataclass(frozen=True)
class MpiJobs:
    """All are alive at once, and take turns."""

    jobs: Sequence[tuple[OpenMpi, Mapping[str, str]]]
    """Each with its labels, by the contenders' names in turns/."""

    def run(self, bench: Bench, tests: Sequence[str], rounds: int) -> dict[str, Rounds]:
        with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
            started = []
            for number, (transport, labels) in enumerate(self.jobs):
                place: Command = [bench.own_program("mpi_turns"), folder, number, len(self.jobs)]
                program: Command = [*place, rounds, ",".join(labels), *tests]
                command = transport.command(two_ranks(bench, program))
                process = stack.enter_context(running(command, transport.environment(bench)))
                started.append((process, command, {**labels, FLOOR: FLOOR} if number == 0 else labels))
            found = [
                rounds_in(rest_of_output(process, command), labels)
                for process, command, labels in started
            ]
        return joined(found)


@dataclass(frozen=True)
class EmptyJob:
    """From the start of mpirun to its exit."""

    transport: OpenMpi

    @property
    def label(self) -> str:
        return self.transport.label

    def measure(self, bench: Bench, unit: Unit) -> float:
        command = self.transport.command(two_ranks(bench, [bench.own_program("mpi_start")]))
        environment = self.transport.environment(bench)
        start = time.monotonic()
        output_of(command, environment)
        return time.monotonic() - start


@dataclass(frozen=True)
class Lammps:
    """On the bench's two cores."""

    transport: OpenMpi
    ranks: int
    whole_job: bool

    @property
    def label(self) -> str:
        return self.transport.label

    def measure(self, bench: Bench, unit: Unit) -> float:
        program: Command = ["lmp", "-in", MELT, "-log", "none"]
        # Two slots, so that Open MPI knows that it is short of cores on any machine.
        crowded: Command = ["--host", "localhost:2", "--oversubscribe", "-np", self.ranks, *program]
        command = self.transport.command(two_ranks(bench, program) if self.ranks == 2 else crowded)
        environment = self.transport.environment(bench)
        start = time.monotonic()
        loop = re.search(r"Loop time of (\S+)", output_of(command, environment))
        if not loop:
            raise failure_of(command, "LAMMPS gave no time")
        return time.monotonic() - start if self.whole_job else float(loop[1])


TRANSPORTS = MpiJobs([(each, {"mpi": each.label}) for each in (ON_WEFT, ON_ITS_OWN, ON_UCX)])


def beside_mpi(contender: str) -> MpiJobs:
    """Weft's own API, in a job on Open MPI's own shared memory."""
    return MpiJobs([(ON_ITS_OWN, {contender: WEFT, "mpi": "Open MPI"})])
