# SPDX-License-Identifier: BSD-3-Clause
"""The ethdev driver over net_memif, beside libfabric's tcp and the bare port."""

import json
import re
import tempfile
from dataclasses import dataclass
from typing import ClassVar

from .bench import Bench
from .commands import Command, failure_of, running
from .method import Row
from .network import Libfabric, Wire, run_across
from .probes import Unit

# net_memif warns at every start, ahead of the line with the listener's address.
QUIET = ("--log-level=lib.*:warning", "--log-level=pmd.*:error")


def memif(role: str, directory: str) -> str:
    return f"--vdev=net_memif0,role={role},socket={directory}/memif,socket-abstract=no"


@dataclass(frozen=True)
class WeftMemif:
    options: str
    label: ClassVar[str] = "Weft"

    def measure(self, bench: Bench, unit: Unit) -> float:
        with Wire().laid() as network, tempfile.TemporaryDirectory() as directory:

            def program(role: str, ip: str) -> Command:
                link = f"--vdev=weft_ethdev0,port=net_memif0,ip={ip}/24"
                return [bench.testpmd, *QUIET, memif(role, directory), link, "--"]

            client = [*program("client", network.a.ip), *self.options.split(), "--json"]
            output = run_across(
                bench,
                network,
                [*program("server", network.b.ip), "--listen", "0.0.0.0:0"],
                lambda address: [*client, "--connect", address],
            )
        return float(json.loads(output)[unit.name])


@dataclass(frozen=True)
class DpdkTestpmd:
    """Millions of 64-byte packets a second, from txonly to rxonly in bursts of 32."""

    label: ClassVar[str] = "dpdk-testpmd"

    @staticmethod
    def command(core: int, port: str, mode: str) -> Command:
        # Its main lcore sleeps between reports, so it can share the forwarding lcore's core.
        eal = f"--lcores=(0,1)@{core} --no-huge -m256 --no-pci --no-shconf --no-telemetry"
        test = f"--forward-mode={mode} --total-num-mbufs=8191 --stats-period=1"
        return ["stdbuf", "-oL", "dpdk-testpmd", *eal.split(), port, "--", *test.split()]

    def measure(self, bench: Bench, unit: Unit) -> float:
        with tempfile.TemporaryDirectory() as directory:
            server = self.command(bench.cores[1], memif("server", directory), "rxonly")
            client = self.command(bench.cores[0], memif("client", directory), "txonly")
            with running(server) as receiver:
                found = (re.search(r"Rx-pps: +(\d+)", line) for line in receiver.stdout or ())
                rates = (int(match[1]) for match in found if match)
                if next(rates, None) is None:
                    raise failure_of(server, "dpdk-testpmd did not start")
                with running(client) as sender:
                    # The first second with traffic is not a whole one.
                    flowing = (rate for rate in rates if rate or sender.poll() is not None)
                    _, rate = next(flowing, 0), next(flowing, 0)
        if rate == 0:
            raise failure_of(client, "no packets came from dpdk-testpmd")
        return rate / 1e6


ETHDEV_ROWS = (
    Row(
        "ethdev on memif, 8 B latency",
        Unit.usec,
        WeftMemif("--mode pingpong --size 8"),
        Libfabric("tcp", "pingpong", 8, Wire()),
    ),
    Row(
        "ethdev on memif, 8 B rate, bursts of 32",
        Unit.mmsg_per_s,
        WeftMemif("--mode stream --size 8 --burst 32"),
        DpdkTestpmd(),
    ),
)
