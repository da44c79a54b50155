# SPDX-License-Identifier: BSD-3-Clause
"""A probe runs one program once, and gives one figure."""

import enum
import json
import os
import socket
from dataclasses import dataclass
from typing import ClassVar, Protocol

from .bench import Bench
from .commands import Command, await_ready, failure_of, output_of, running


class Unit(enum.Enum):
    """The names are weft-testpmd's JSON keys, where it has the unit."""

    usec = "us"
    mmsg_per_s = "M/s"
    gb_per_s = "GB/s"
    seconds = "s"
    msec = "ms"
    mbit_per_s = "Mb/s"


def figure_from(seconds: float, size: int, unit: Unit) -> float:
    """For a message of `size` bytes that takes so long."""
    return {
        Unit.usec: seconds * 1e6,
        Unit.mmsg_per_s: 1e-6 / seconds,
        Unit.gb_per_s: size / seconds / 1e9,
    }[unit]


def testpmd_figure(output: str, unit: Unit) -> float:
    record = json.loads(output)
    if unit is Unit.mbit_per_s:
        return float(record[Unit.gb_per_s.name]) * 8000
    return float(record[unit.name])


def size_text(size: int) -> str:
    for unit, name in ((2**20, "MiB"), (2**10, "KiB")):
        if size % unit == 0:
            return f"{size // unit} {name}"
    return f"{size} B"


class Probe(Protocol):
    @property
    def label(self) -> str: ...

    def measure(self, bench: Bench, unit: Unit) -> float: ...


UCX_ON_SHARED_MEMORY = {"UCX_TLS": "sm,self"}


def free_tcp_port() -> int:
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        return int(holder.getsockname()[1])


@dataclass(frozen=True)
class Weft:
    options: str
    label: str = "Weft"

    def measure(self, bench: Bench, unit: Unit) -> float:
        words = f"{self.options} --pair --json".split()
        return testpmd_figure(output_of([bench.testpmd, "--", *words]), unit)


@dataclass(frozen=True)
class UcxPerftest:
    test: str
    size: int
    count: int
    label: ClassVar[str] = "UCX"

    def measure(self, bench: Bench, unit: Unit) -> float:
        program: Command = [bench.ucx_perftest, "-p", free_tcp_port()]
        server: Command = ["stdbuf", "-oL", *program, "-c", bench.cores[1]]
        test = f"-t {self.test} -s {self.size} -n {self.count} -w {self.count // 10} -f -v"
        client: Command = [*program, "-c", bench.cores[0], *test.split(), "127.0.0.1"]
        environment = {**os.environ, **UCX_ON_SHARED_MEMORY}
        with running(server, environment) as process:
            await_ready(process.stdout, "Waiting for connection", server)
            output = output_of(client, environment)
        try:
            return self.figure_in(output, unit)
        except (KeyError, ValueError) as error:
            raise failure_of(client, "cannot read ucx_perftest's figures") from error

    @staticmethod
    def figure_in(output: str, unit: Unit) -> float:
        # The log goes to standard output too, with a time in brackets before each line.
        lines = (line.strip() for line in output.splitlines())
        names, values = (line.split(",") for line in lines if line[:1].isalnum())
        column, scale = {
            Unit.usec: ("overall_lat", 1.0),
            Unit.mmsg_per_s: ("overall_mr", 1e-6),
            Unit.gb_per_s: ("overall_bw", 2**20 / 1e9),  # Its MB is 2^20 bytes.
        }[unit]
        return float(dict(zip(names, values, strict=True))[column]) * scale


class Floor:
    label = "floor"

    def measure(self, bench: Bench, unit: Unit) -> float:
        return float(output_of([bench.own_program("floor"), *bench.cores]))


FLOOR = Floor()
