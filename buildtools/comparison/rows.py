# SPDX-License-Identifier: BSD-3-Clause
"""What is compared, and the targets."""

from .collectives import COLLECTIVE_ROWS
from .ethdev import ETHDEV_ROWS
from .method import AtLeast, AtMost, Row
from .network import Faster, Libfabric, WeftUdp, Wire
from .probes import Probe, UcxPerftest, Unit, Weft
from .provider import PROVIDER_ROWS
from .side_by_side import Column, SideBySideRow

# UCX's counts make a run about as long as weft-testpmd's.
UCX_RATE = UcxPerftest("tag_bw", 8, 2_000_000)
UCX_BANDWIDTH = UcxPerftest("tag_bw", 2**20, 2_000)
UCX_TOUCHING = Column("UCX", "stream,touched,long", 2**20)


def latency(name: str, size: int, count: int, target: AtMost) -> Row:
    weft = Weft(f"--mode pingpong --size {size}")
    return Row(f"{name} latency", Unit.usec, weft, UcxPerftest("tag_lat", size, count), target)


def rate(name: str, options: str, target: AtLeast) -> Row:
    weft = Weft(f"--mode stream --size 8 {options}")
    return Row(f"8 B rate, {name}", Unit.mmsg_per_s, weft, UCX_RATE, target)


def bandwidth(name: str, options: str, target: AtLeast | None = None) -> Row:
    weft = Weft(f"--mode stream --size 1M {options}")
    ucx: Probe = UCX_BANDWIDTH
    if "--touch" in options:
        ucx = UCX_TOUCHING
    return Row(f"1 MiB bandwidth, {name}", Unit.gb_per_s, weft, ucx, target)


def one_sided(name: str, op: str, ucx: UcxPerftest) -> Row:
    streams = ucx.size > 8
    weft = Weft(f"--op {op} --mode {'stream' if streams else 'pingpong'} --size {ucx.size} --pool")
    if streams:
        return Row(name, Unit.gb_per_s, weft, ucx, AtLeast(1))
    return Row(name, Unit.usec, weft, ucx, AtMost(1))


PLAIN, LOSSY, OFFLOADING = Wire(), Wire(loss_percent=1), Wire(offloads=True)
PINGPONG = "--mode pingpong --size 8"
BULK = "--mode stream --size 1M"
RXD = "udp;ofi_rxd"


def faster_provider(mode: str) -> Faster:
    return Faster(Libfabric("tcp", mode, 8, PLAIN), Libfabric(RXD, mode, 8, PLAIN))


def udp_bandwidth(name: str, wire: Wire, target: AtLeast | None = None) -> Row:
    tcp = Libfabric("tcp", "stream", 2**20, wire)
    return Row(f"udp, 1 MiB bandwidth{name}", Unit.gb_per_s, WeftUdp(BULK, wire), tcp, target)


UDP_ROWS = (
    Row(
        "udp, 8 B latency",
        Unit.usec,
        WeftUdp(PINGPONG, PLAIN),
        faster_provider("pingpong"),
        AtMost(1),
    ),
    Row(
        "udp, 8 B rate, bursts of 32",
        Unit.mmsg_per_s,
        WeftUdp("--mode stream --size 8 --burst 32", PLAIN),
        faster_provider("stream"),
        AtLeast(10),
    ),
    udp_bandwidth("", PLAIN, AtLeast(1)),
    udp_bandwidth(", offloads on", OFFLOADING),
    Row(
        "udp at 1% loss, 8 B latency",
        Unit.usec,
        WeftUdp(PINGPONG, LOSSY),
        Libfabric(RXD, "pingpong", 8, LOSSY),
        AtMost(1),
    ),
    Row(
        "udp at 1% loss, 1 MiB bandwidth",
        Unit.gb_per_s,
        WeftUdp(BULK, LOSSY),
        WeftUdp(BULK, PLAIN, label="no loss"),
        AtLeast(0.7),
    ),
)

ROWS: tuple[Row | SideBySideRow, ...] = (
    latency("8 B", 8, 400_000, AtMost(0.85, or_of_floor=1.15)),
    latency("256 B", 256, 200_000, AtMost(0.7)),
    latency("1 KiB", 1024, 150_000, AtMost(0.7)),
    latency("4 KiB", 4096, 80_000, AtMost(0.7)),
    SideBySideRow("8 B latency, 99.9th percentile", Unit.usec, Column("floor", "tail", 8), AtMost(3)),
    rate("one message a call", "", AtLeast(2.5)),
    rate("bursts of 32", "--burst 32", AtLeast(4)),
    bandwidth("ordinary buffers", "", AtLeast(1.5)),
    bandwidth("pool buffers", "--pool", AtLeast(3)),
    bandwidth("ordinary buffers, data touched", "--touch"),
    bandwidth("pool buffers, data touched", "--pool --touch"),
    Row(
        "8 B latency at depth 10000",
        Unit.usec,
        Weft("--mode pingpong --size 8 --depth 10000"),
        Weft("--mode pingpong --size 8", label="depth 0"),
        AtMost(1.5),
    ),
    one_sided("8 B write latency", "write", UcxPerftest("ucp_put_lat", 8, 1_000_000)),
    one_sided("8 B fetch-and-add", "fadd", UcxPerftest("ucp_fadd", 8, 4_000_000)),
    one_sided("1 MiB write bandwidth", "write", UcxPerftest("ucp_put_bw", 2**20, 5_000)),
    *COLLECTIVE_ROWS,
    *UDP_ROWS,
    *ETHDEV_ROWS,
    *PROVIDER_ROWS,
)
