# SPDX-License-Identifier: BSD-3-Clause
"""Two hosts on a bridge, each a network namespace with no route out.

The namespaces have no names: each lasts as long as an idle process, which ends with this one. Any
user can make them where the kernel allows user namespaces.
"""

import contextlib
import os
import subprocess
import tempfile
import unittest
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

# Debian keeps the tools' directories off an ordinary user's path.
TOOL_ENVIRONMENT = {**os.environ, "PATH": f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin"}


class Unavailable(Exception):
    """This machine or user cannot make the network. The text says why."""


@dataclass(frozen=True)
class Namespace:
    pid: int
    scratch: Path

    def command(self, *words: str | int | Path) -> list[str]:
        """A command line that runs `words` in here, under the same process id."""
        enter = ["nsenter", f"--target={self.pid}", "--net"]
        if os.geteuid() != 0:
            # EAL takes the user for root in there, and would try to write to /var/run.
            enter += ["--user", "--preserve-credentials"]
            enter += ["env", f"RUNTIME_DIRECTORY={self.scratch}"]
        return [*enter, *map(str, words)]

    def run(self, script: str) -> str:
        """Runs shell commands in here, and returns their output."""
        command = self.command("sh", "-ec", script)
        done = subprocess.run(
            command, env=TOOL_ENVIRONMENT, capture_output=True, text=True, check=False
        )
        if done.returncode != 0:
            problem = done.stderr.strip().partition("\n")[0]
            raise Unavailable(f"{problem}; it needs iproute2, nftables and ethtool")
        return done.stdout


@dataclass(frozen=True)
class Host(Namespace):
    """Its interface is eth0, whose other end is `switch_port` on the bridge br0."""

    number: int

    @property
    def ip(self) -> str:
        return f"10.77.0.{self.number}"

    @property
    def ipv6(self) -> str:
        return f"fd77::{self.number}"

    @property
    def switch_port(self) -> str:
        return f"p{self.number}"


@dataclass(frozen=True)
class Network:
    switch: Namespace
    a: Host
    b: Host

    def drop(self, condition: str) -> None:
        """The bridge drops IP packets that meet an nftables condition, and tells no one."""
        self.switch.run(f"""nft -f - <<RULES
            flush ruleset
            table bridge faults {{
                chain forward {{
                    type filter hook forward priority 0
                    ether type {{ ip, ip6 }} {condition} counter drop
                }}
            }}\nRULES""")

    def lose(self, percent: float) -> None:
        self.drop(f"numgen random mod 1000 < {round(percent * 10)}")

    def dropped(self) -> int:
        words = self.switch.run("nft list ruleset").split()
        return int(words[words.index("packets") + 1])


@contextlib.contextmanager
def new_namespace(unshare: list[str]) -> Iterator[int]:
    pipes = subprocess.PIPE
    command = [*unshare, "sh", "-c", "echo; exec cat"]
    with subprocess.Popen(command, stdin=pipes, stdout=pipes, stderr=pipes, text=True) as holder:
        assert holder.stdout and holder.stderr
        if not holder.stdout.readline():
            raise Unavailable(f"{holder.stderr.read().strip()}; it needs root or user namespaces")
        yield holder.pid


def plug_in(switch: Namespace, host: Host, offloads: bool) -> None:
    switch.run(f"""
        ip link add {host.switch_port} type veth peer name eth0 netns {host.pid}
        ip link set {host.switch_port} master br0 up""")
    host.run(f"""
        ip link set lo up
        ip link set eth0 up
        ip address add {host.ip}/24 dev eth0
        if [ -e /proc/net/if_inet6 ]; then ip address add {host.ipv6}/64 dev eth0 nodad; fi""")
    if not offloads:
        host.run("ethtool -K eth0 tx off tso off gso off gro off tx-udp-segmentation off")


@contextlib.contextmanager
def two_hosts(offloads: bool = False) -> Iterator[Network]:
    """Without offloads, a frame on the bridge is one packet, with its checksums complete."""
    user = [] if os.geteuid() == 0 else ["--map-root-user"]
    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="weft-hosts-")))
        switch = Namespace(stack.enter_context(new_namespace(["unshare", "--net", *user])), scratch)
        switch.run("ip link add br0 up type bridge mcast_snooping 0")
        nested = switch.command("unshare", "--net")
        a, b = (Host(stack.enter_context(new_namespace(nested)), scratch, n) for n in (1, 2))
        for host in (a, b):
            plug_in(switch, host, offloads)
        # The kernel takes note of a carrier in its own time, unless it is asked about the link.
        for side in (a, b, switch):
            side.run("for name in $(ls /proc/sys/net/ipv4/conf); do ip link show $name || :; done")
        yield Network(switch, a, b)


def hosts_for(test: unittest.TestCase, offloads: bool = False) -> Network:
    """They last until the test ends. It is skipped if they cannot be made, except in CI."""
    try:
        return test.enterContext(two_hosts(offloads))
    except Unavailable as reason:
        if os.environ.get("CI") == "true":
            raise
        test.skipTest(f"no network namespaces: {reason}")
