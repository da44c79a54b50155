# SPDX-License-Identifier: BSD-3-Clause
"""Weft with its default options on shaped links: two at once, capped flows, and no UDP."""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

from .bench import Bench
from .commands import Command, await_ready, failure_of, output_of, running
from .method import Row
from .network import EVERY_INTERFACE, Network, Wire, testpmd_across
from .probes import Unit, testpmd_figure


@dataclass(frozen=True)
class Links:
    megabits: tuple[int | None, ...]
    """The rate of each link, or None if it is not shaped."""
    flow_megabits: int | None = None
    drops_udp: bool = False
    behind_nat: bool = False
    offloads: bool = False

    @contextlib.contextmanager
    def laid(self) -> Iterator[Network]:
        with Wire(offloads=self.offloads).laid() as network:
            for number, megabits in enumerate(self.megabits):
                if number != 0:
                    network.add_link(number, self.offloads)
                if megabits and self.flow_megabits:
                    network.shape_flows(number, megabits, self.flow_megabits)
                elif megabits:
                    network.shape(number, megabits)
            if self.drops_udp:
                network.drop("meta l4proto udp")
            if self.behind_nat:
                network.put_behind_nat()
            yield network


@dataclass(frozen=True)
class WeftByDefault:
    """It names no link, and the side that connects knows only the listener's first address."""

    options: str
    links: Links
    label: str = "Weft"

    def measure(self, bench: Bench, unit: Unit) -> float:
        with self.links.laid() as network:
            return testpmd_figure(testpmd_across(bench, network, self.options, EVERY_INTERFACE), unit)


@dataclass(frozen=True)
class Iperf3:
    """One TCP flow, in Mb/s at the receiver, without its first second."""

    links: Links
    label: ClassVar[str] = "iperf3"

    def measure(self, bench: Bench, unit: Unit) -> float:
        server: Command = ["taskset", "-c", bench.cores[1], "iperf3", "--server", "--forceflush"]
        client: Command = ["taskset", "-c", bench.cores[0], "iperf3", "--json", "--omit=1"]
        with self.links.laid() as network, running(network.b.command(*server)) as process:
            await_ready(process.stdout, "listening on", server)
            client = [*client, "--time=2", f"--client={network.b.ip}"]
            output = output_of(network.a.command(*client))
        try:
            return self.figure_in(output)
        except (KeyError, ValueError) as error:
            raise failure_of(client, "cannot read iperf3's figures") from error

    @staticmethod
    def figure_in(output: str) -> float:
        return float(json.loads(output)["end"]["sum_received"]["bits_per_second"]) / 1e6


ONE_LINK, EQUAL_LINKS = Links((400,)), Links((400, 400))
FAST_LINK, UNEQUAL_LINKS = Links((1000,)), Links((1000, 100))


def stream(count: int) -> str:
    """Each count below makes a run of about two seconds."""
    return f"--mode stream --size 1M --count {count}"


def beside_the_fast_link(name: str, unit: Unit, options: str) -> Row:
    return Row(
        f"paths, 1 Gb/s and 100 Mb/s links, {name}",
        unit,
        WeftByDefault(options, UNEQUAL_LINKS),
        WeftByDefault(options, FAST_LINK, label="the fast link alone"),
    )


def beside_iperf3(name: str, links: Links, count: int) -> Row:
    weft = WeftByDefault(stream(count), links)
    return Row(f"paths, {name}, 1 MiB bandwidth", Unit.mbit_per_s, weft, Iperf3(links))


LINK_ROWS = (
    Row(
        "paths, two 400 Mb/s links, 1 MiB bandwidth",
        Unit.mbit_per_s,
        WeftByDefault(stream(200), EQUAL_LINKS),
        WeftByDefault(stream(100), ONE_LINK, label="one link"),
    ),
    beside_the_fast_link("1 MiB bandwidth", Unit.mbit_per_s, stream(250)),
    beside_the_fast_link("8 B latency", Unit.usec, "--mode pingpong --size 8 --count 50000"),
    beside_the_fast_link("64 KiB latency", Unit.usec, "--mode pingpong --size 64K --count 2000"),
    beside_iperf3("500 Mb/s with 100 Mb/s a flow", Links((500,), flow_megabits=100), 100),
    beside_iperf3("no UDP, 1 Gb/s", Links((1000,), drops_udp=True), 250),
    beside_iperf3("no UDP, unshaped", Links((None,), drops_udp=True), 500),
    beside_iperf3("no UDP, unshaped, offloads on", Links((None,), drops_udp=True, offloads=True), 2500),
)
