# SPDX-License-Identifier: BSD-3-Clause
"""Probes that run across two network namespaces, one process and one core in each."""

import contextlib
import json
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from .bench import ROOT, Bench
from .commands import Command, Failure, failure_of, output_of, running
from .probes import Probe, Unit, figure_from

sys.path.append(str(ROOT / "test" / "system"))

from namespaces import Network as Network  # For the modules beside this one.
from namespaces import Unavailable, two_hosts


@dataclass(frozen=True)
class Wire:
    loss_percent: float = 0
    offloads: bool = False

    @contextlib.contextmanager
    def laid(self) -> Iterator[Network]:
        try:
            with two_hosts(self.offloads) as network:
                if self.loss_percent:
                    network.lose(self.loss_percent)
                yield network
        except Unavailable as reason:
            raise Failure(f"cannot make network namespaces: {reason}") from reason


def run_across(
    bench: Bench, network: Network, listener: Command, connector: Callable[[str], Command]
) -> str:
    """Host b listens. Host a is given its address, and its output is returned."""
    listening = network.b.command("taskset", "-c", bench.cores[1], *listener)
    with running(listening) as process:
        _, found, address = next(process.stderr or iter(()), "").partition("listening on ")
        if not found:
            raise failure_of(listener, "it did not listen")
        pinned: Command = ["taskset", "-c", bench.cores[0], *connector(address.strip())]
        return output_of(network.a.command(*pinned))


@dataclass(frozen=True)
class WeftUdp:
    options: str
    wire: Wire
    label: str = "Weft"

    def measure(self, bench: Bench, unit: Unit) -> float:
        program: Command = [bench.testpmd, "--vdev=weft_udp0", "--"]
        with self.wire.laid() as network:
            output = run_across(
                bench,
                network,
                [*program, "--listen", f"{network.b.ip}:0"],
                lambda address: [*program, *self.options.split(), "--json", "--connect", address],
            )
        return float(json.loads(output)[unit.name])


@dataclass(frozen=True)
class Libfabric:
    provider: str
    mode: str
    size: int
    wire: Wire

    @property
    def label(self) -> str:
        return self.provider.rpartition("_")[2]

    def measure(self, bench: Bench, unit: Unit) -> float:
        program: Command = [bench.own_program("fabric_peer"), self.provider, self.mode, self.size]
        with self.wire.laid() as network:
            output = run_across(
                bench,
                network,
                [*program, network.b.ip],
                lambda address: [*program, network.a.ip, *address.split(":")],
            )
        return figure_from(float(output), self.size, unit)


@dataclass(frozen=True)
class Faster:
    """Runs both, and takes the better figure."""

    one: Probe
    other: Probe

    @property
    def label(self) -> str:
        return f"the faster of {self.one.label} and {self.other.label}"

    def measure(self, bench: Bench, unit: Unit) -> float:
        better = min if unit is Unit.usec else max
        return better(self.one.measure(bench, unit), self.other.measure(bench, unit))
