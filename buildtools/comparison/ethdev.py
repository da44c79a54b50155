# SPDX-License-Identifier: BSD-3-Clause
"""The ethdev driver over net_memif, beside dpdk-testpmd on the same kind of port."""

import re
import tempfile
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import ClassVar

from .bench import Bench
from .commands import TIMEOUT_SECONDS, Command, failure_of, running
from .method import Row
from .network import EVERY_INTERFACE, Wire, testpmd_across
from .probes import Unit, figure_from, testpmd_figure


def memif(role: str, directory: str) -> str:
    return f"--vdev=net_memif0,role={role},socket={directory}/memif,socket-abstract=no"


@dataclass(frozen=True)
class WeftMemif:
    options: str
    encrypts: bool
    label: ClassVar[str] = "Weft"

    def eal(self, role: str, ip: str, directory: str) -> Command:
        link = f"--vdev=weft_ethdev0,port=net_memif0,ip={ip}/24,encrypt={self.encrypts:d}"
        return [memif(role, directory), link]

    def measure(self, bench: Bench, unit: Unit) -> float:
        with Wire().laid() as network, tempfile.TemporaryDirectory() as directory:
            client = self.eal("client", network.a.ip, directory)
            server = self.eal("server", network.b.ip, directory)
            return testpmd_figure(testpmd_across(bench, network, self.options, EVERY_INTERFACE, client, server), unit)


@dataclass(frozen=True)
class DpdkTestpmd:
    """A stream of frames from txonly to rxonly, or one frame that both ends forward."""

    label: ClassVar[str] = "dpdk-testpmd"

    @staticmethod
    def command(core: int, port: str, test: str) -> Command:
        # Its main lcore sleeps between reports, so it can share the forwarding lcore's core.
        eal = f"--lcores=(0,1)@{core} --no-huge -m256 --no-pci --no-shconf --no-telemetry"
        test += " --total-num-mbufs=8191 --stats-period=1"
        return ["stdbuf", "-oL", "dpdk-testpmd", *eal.split(), port, "--", *test.split()]

    def measure(self, bench: Bench, unit: Unit) -> float:
        size = 1514 if unit is Unit.gb_per_s else 64
        with tempfile.TemporaryDirectory() as directory:
            tests = ("--forward-mode=rxonly", f"--forward-mode=txonly --txpkts={size}")
            if unit is Unit.usec:
                # The first answer has to wait until the client has offered its buffers.
                script = Path(directory) / "retry"
                script.write_text("set fwd io retry\nset burst tx delay 1000 retry 10000\n")
                tests = (f"--cmdline-file={script}", "--forward-mode=io --burst=1 --tx-first")
            server = self.command(bench.cores[1], memif("server", directory), tests[0])
            client = self.command(bench.cores[0], memif("client", directory), tests[1])
            with running(server) as receiver:
                found = (re.search(r"Rx-pps: +(\d+)", line) for line in receiver.stdout or ())
                rates = (int(match[1]) for match in found if match)
                if next(rates, None) is None:
                    raise failure_of(server, "dpdk-testpmd did not start")
                with running(client):
                    # The first second with traffic is not a whole one.
                    flowing = (rate for rate in islice(rates, TIMEOUT_SECONDS) if rate)
                    _, rate = next(flowing, 0), next(flowing, 0)
        if rate == 0:
            raise failure_of(client, "no packets came from dpdk-testpmd")
        return figure_from(0.5 / rate if unit is Unit.usec else 1 / rate, size, unit)


ETHDEV_ROWS = tuple(
    Row(f"ethdev on memif, {protection}, {name}", unit, WeftMemif(options, encrypts), DpdkTestpmd())
    for protection, encrypts in (("in clear", False), ("encrypted", True))
    for name, unit, options in (
        ("8 B latency", Unit.usec, "--mode pingpong --size 8"),
        ("8 B rate", Unit.mmsg_per_s, "--mode stream --size 8"),
        ("8 B rate, bursts of 32", Unit.mmsg_per_s, "--mode stream --size 8 --burst 32"),
        ("1 MiB bandwidth", Unit.gb_per_s, "--mode stream --size 1M"),
    )
)
