# SPDX-License-Identifier: BSD-3-Clause
"""Probes that run across two network namespaces, one process and one core in each."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from .bench import ROOT, Bench
from .commands import Command, Failure, await_ready, output_of, running
from .probes import Probe, Unit, figure_from, testpmd_figure

sys.path.append(str(ROOT / "test" / "system"))

from namespaces import Network as Network  # For the modules beside this one.
from namespaces import Unavailable, two_hosts

PORT = 7400
EVERY_INTERFACE = "0.0.0.0"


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
        address = await_ready(process.stderr, "listening on ", listener)
        pinned: Command = ["taskset", "-c", bench.cores[0], *connector(address)]
        return output_of(network.a.command(*pinned))


def testpmd_across(
    bench: Bench, network: Network, options: str, listen_ip: str, eal_on_a: Command = (), eal_on_b: Command = ()
) -> str:
    """Returns its JSON. Host a knows only host b's first address."""
    listener: Command = [bench.testpmd, *eal_on_b, "--", "--listen", f"{listen_ip}:{PORT}"]
    connector: Command = [bench.testpmd, *eal_on_a, "--", *options.split(), "--json"]
    return run_across(bench, network, listener, lambda _: [*connector, "--connect", f"{network.b.ip}:{PORT}"])


@dataclass(frozen=True)
class WeftUdp:
    options: str
    wire: Wire
    label: str = "Weft"

    def measure(self, bench: Bench, unit: Unit) -> float:
        udp = ["--vdev=weft_udp0"]
        with self.wire.laid() as network:
            return testpmd_figure(testpmd_across(bench, network, self.options, network.b.ip, udp, udp), unit)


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
