# SPDX-License-Identifier: BSD-3-Clause
"""What is compared."""

from .collectives import COLLECTIVE_ROWS
from .ethdev import ETHDEV_ROWS
from .failover import FAILOVER_ROWS
from .links import LINK_ROWS
from .method import Row
from .network import Faster, Libfabric, WeftUdp, Wire
from .probes import Probe, UcxPerftest, Unit, Weft
from .provider import PROVIDER_ROWS
from .side_by_side import Column, SideBySideRow

# UCX's counts make a run about as long as weft-testpmd's.
UCX_RATE = UcxPerftest("tag_bw", 8, 2_000_000)
UCX_BANDWIDTH = UcxPerftest("tag_bw", 2**20, 2_000)
UCX_TOUCHING = Column("UCX", "stream,touched,long", 2**20)


def latency(name: str, size: int, count: int) -> Row:
    weft = Weft(f"--mode pingpong --size {size}")
    return Row(f"{name} latency", Unit.usec, weft, UcxPerftest("tag_lat", size, count))


def rate(name: str, options: str) -> Row:
    weft = Weft(f"--mode stream --size 8 {options}")
    return Row(f"8 B rate, {name}", Unit.mmsg_per_s, weft, UCX_RATE)


def bandwidth(name: str, options: str) -> Row:
    weft = Weft(f"--mode stream --size 1M {options}")
    ucx: Probe = UCX_BANDWIDTH
    if "--touch" in options:
        ucx = UCX_TOUCHING
    return Row(f"1 MiB bandwidth, {name}", Unit.gb_per_s, weft, ucx)


def one_sided(name: str, op: str, ucx: UcxPerftest) -> Row:
    streams = ucx.size > 8
    weft = Weft(f"--op {op} --mode {'stream' if streams else 'pingpong'} --size {ucx.size} --pool")
    return Row(name, Unit.gb_per_s if streams else Unit.usec, weft, ucx)


PLAIN, LOSSY, OFFLOADING = Wire(), Wire(loss_percent=1), Wire(offloads=True)
PINGPONG = "--mode pingpong --size 8"
BULK = "--mode stream --size 1M"
RXD = "udp;ofi_rxd"


def faster_provider(mode: str) -> Faster:
    return Faster(Libfabric("tcp", mode, 8, PLAIN), Libfabric(RXD, mode, 8, PLAIN))


def udp_bandwidth(name: str, wire: Wire) -> Row:
    tcp = Libfabric("tcp", "stream", 2**20, wire)
    return Row(f"udp, 1 MiB bandwidth{name}", Unit.gb_per_s, WeftUdp(BULK, wire), tcp)


UDP_ROWS = (
    Row("udp, 8 B latency", Unit.usec, WeftUdp(PINGPONG, PLAIN), faster_provider("pingpong")),
    Row(
        "udp, 8 B rate, bursts of 32",
        Unit.mmsg_per_s,
        WeftUdp("--mode stream --size 8 --burst 32", PLAIN),
        faster_provider("stream"),
    ),
    udp_bandwidth("", PLAIN),
    udp_bandwidth(", offloads on", OFFLOADING),
    Row(
        "udp at 1% loss, 8 B latency",
        Unit.usec,
        WeftUdp(PINGPONG, LOSSY),
        Libfabric(RXD, "pingpong", 8, LOSSY),
    ),
    Row(
        "udp at 1% loss, 1 MiB bandwidth",
        Unit.gb_per_s,
        WeftUdp(BULK, LOSSY),
        WeftUdp(BULK, PLAIN, label="no loss"),
    ),
)

ROWS: tuple[Row | SideBySideRow, ...] = (
    latency("8 B", 8, 400_000),
    latency("256 B", 256, 200_000),
    latency("1 KiB", 1024, 150_000),
    latency("4 KiB", 4096, 80_000),
    SideBySideRow("8 B latency, 99.9th percentile", Unit.usec, Column("floor", "tail", 8)),
    rate("one message a call", ""),
    rate("bursts of 32", "--burst 32"),
    bandwidth("ordinary buffers", ""),
    bandwidth("pool buffers", "--pool"),
    bandwidth("ordinary buffers, data touched", "--touch"),
    bandwidth("pool buffers, data touched", "--pool --touch"),
    Row(
        "8 B latency at depth 10000",
        Unit.usec,
        Weft("--mode pingpong --size 8 --depth 10000"),
        Weft("--mode pingpong --size 8", label="depth 0"),
    ),
    one_sided("8 B write latency", "write", UcxPerftest("ucp_put_lat", 8, 1_000_000)),
    one_sided("8 B fetch-and-add", "fadd", UcxPerftest("ucp_fadd", 8, 4_000_000)),
    one_sided("1 MiB write bandwidth", "write", UcxPerftest("ucp_put_bw", 2**20, 5_000)),
    *COLLECTIVE_ROWS,
    *UDP_ROWS,
    *LINK_ROWS,
    *FAILOVER_ROWS,
    *ETHDEV_ROWS,
    *PROVIDER_ROWS,
)
