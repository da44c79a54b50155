# SPDX-License-Identifier: BSD-3-Clause
"""Two hosts on one or more bridges, each a network namespace with no route out.

The namespaces have no names: each lasts as long as an idle process, which ends with this one. Any
user can make them where the kernel allows user namespaces.
"""

import contextlib
import itertools
import os
import subprocess
import tempfile
import unittest
from collections.abc import Iterator
from dataclasses import dataclass, field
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
    """Its interface on link N is ethN, whose other end is a port of the bridge brN.

    The properties describe link 0.
    """

    number: int

    @property
    def ip(self) -> str:
        return self.ip_on(0)

    @property
    def ipv6(self) -> str:
        return self.ipv6_on(0)

    @property
    def switch_port(self) -> str:
        return self.switch_port_on(0)

    def ip_on(self, link: int) -> str:
        return f"10.77.{link}.{self.number}"

    def ipv6_on(self, link: int) -> str:
        return f"fd77:{link}::{self.number}" if link else f"fd77::{self.number}"

    def switch_port_on(self, link: int) -> str:
        return f"p{10 * link + self.number}"

    def received(self, number: int) -> int:
        """The bytes that have come in on that link, with their Ethernet headers."""
        lines = Path(f"/proc/{self.pid}/net/dev").read_text().splitlines()
        counters = dict(line.strip().split(":") for line in lines if ":" in line)
        return int(counters[f"eth{number}"].split()[0])


@dataclass(frozen=True)
class Network:
    switch: Namespace
    a: Host
    b: Host
    _nat_rounds: Iterator[int] = field(default_factory=lambda: itertools.count(1), init=False)

    def _replace_table(self, table: str, chains: str) -> None:
        """In one step, so that no packet passes between the old rules and the new."""
        self.switch.run(f"""nft -f - <<RULES
            add table {table}
            delete table {table}
            table {table} {{
                {chains}
            }}\nRULES""")

    def _drop_in(self, table: str, condition: str) -> None:
        chain = f"""chain forward {{
            type filter hook forward priority 0
            ether type {{ ip, ip6 }} {condition} counter drop
        }}"""
        self._replace_table(f"bridge {table}", chain)

    def drop(self, condition: str) -> None:
        """The bridges drop IP packets that meet an nftables condition, and tell no one."""
        self._drop_in("faults", condition)

    def lose(self, percent: float) -> None:
        self.drop(f"numgen random mod 1000 < {round(percent * 10)}")

    def dropped(self) -> int:
        """The packets that the last `drop` or `lose` has dropped."""
        words = self.switch.run("nft list table bridge faults").split()
        return int(words[words.index("packets") + 1])

    def switch_ports(self, number: int) -> list[str]:
        return [host.switch_port_on(number) for host in (self.a, self.b)]

    def add_link(self, number: int, offloads: bool = False) -> None:
        """Joins the hosts by one more bridge, on 10.77.NUMBER.0/24. Link 0 is there at first."""
        self.switch.run(f"ip link add br{number} up type bridge mcast_snooping 0")
        for host in (self.a, self.b):
            plug_in(self.switch, host, number, offloads)
        self._notice_carriers(number)

    def _notice_carriers(self, number: int) -> None:
        """The kernel takes note of a carrier in its own time, unless it is asked about the link."""
        for host in (self.a, self.b):
            host.run(f"ip link show eth{number}")
        names = [*self.switch_ports(number), f"br{number}"]
        self.switch.run("\n".join(f"ip link show {name}" for name in names))

    def shape(self, number: int, megabits: int) -> None:
        """Limits a link to so many megabits a second each way, with 10 ms of queue."""
        limit = f"tbf rate {megabits}mbit burst 64k latency 10ms"
        for port in self.switch_ports(number):
            self.switch.run(f"tc qdisc replace dev {port} root {limit}")

    def shape_flows(self, number: int, megabits: int, flow_megabits: int) -> None:
        """Like `shape`, and each flow has a lower limit too. One pair of flows in 256 shares it."""
        classes = [f"1:{0x100 + at:x}" for at in range(256)]
        limit = f"rate 8kbit ceil {flow_megabits}mbit cburst 32k quantum 1514"
        lines = []
        for port in self.switch_ports(number):
            lines += [
                f"qdisc replace dev {port} root handle 1: htb",
                f"class add dev {port} parent 1: classid 1:1 htb rate {megabits}mbit "
                "burst 64k cburst 64k quantum 1514",
            ]
            for name in classes:
                lines += [
                    f"class add dev {port} parent 1:1 classid {name} htb {limit}",
                    f"qdisc add dev {port} parent {name} bfifo limit {flow_megabits * 1250}",
                ]
        self.switch.run("\n".join(["tc -batch - <<COMMANDS", *lines, "COMMANDS"]))
        # htb takes a packet's priority for its class.
        choices = ", ".join(f"{at} : {name}" for at, name in enumerate(classes))
        choose = f"meta priority set jhash th sport . th dport mod {len(classes)} map {{ {choices} }}"
        chain = f"""chain forward {{
            type filter hook forward priority 0
            meta l4proto {{ tcp, udp }} {choose}
        }}"""
        self._replace_table("bridge flows", chain)

    def cut(self, number: int) -> None:
        """The link passes nothing, but both hosts keep their carrier."""
        self.switch.run(f"ip link set br{number} down")

    def unplug(self, number: int) -> None:
        """Both hosts lose their carrier on the link."""
        self.switch.run("\n".join(f"ip link set {port} down" for port in self.switch_ports(number)))
        self._notice_carriers(number)

    def impair(self, number: int, condition: str) -> None:
        """Like `drop`, but on one link, and on top of what `drop` does."""
        ports = ", ".join(self.switch_ports(number))
        self._drop_in(f"link{number}", f"oifname {{ {ports} }} {condition}")

    def mend(self, number: int) -> None:
        """Undoes `cut`, `unplug` and `impair`."""
        names = [*self.switch_ports(number), f"br{number}"]
        self.switch.run("\n".join(f"ip link set {name} up" for name in names))
        self._replace_table(f"bridge link{number}", "")
        self._notice_carriers(number)

    def put_behind_nat(self) -> None:
        """Host a becomes 192.168.77.1, and host b sees it as `a.ip`, through a NAT on link 0.

        The switch now routes that link, so `drop` and `impair` do not apply to it.
        """
        self.switch.run(f"""
            ip link set {self.a.switch_port} nomaster
            ip address add 192.168.77.254/24 dev {self.a.switch_port}
            echo 1 >/proc/sys/net/ipv4/ip_forward""")
        self.a.run("""
            ip address flush dev eth0 scope global
            ip address add 192.168.77.1/24 dev eth0
            ip route add default via 192.168.77.254""")
        self.b.run("ip neighbour flush dev eth0")
        self.forget_mappings(self.a.ip)

    def forget_mappings(self, outside_ip: str = "10.77.0.1") -> None:
        """The NAT maps to other ports from now on, and drops packets for the old mappings."""
        # The kernel looks for a packet's mapping only in the packet's conntrack zone.
        zone = next(self._nat_rounds)
        first_port = 20000 + zone % 40 * 1000
        ports = f"{first_port}-{first_port + 999}"
        self.switch.run(f"ip address replace {outside_ip}/24 dev br0")
        chains = f"""
            chain prerouting {{
                type filter hook prerouting priority raw
                ct zone set {zone}
            }}
            chain input {{
                type filter hook input priority filter
                iifname br0 drop
            }}
            chain postrouting {{
                type nat hook postrouting priority srcnat
                oifname br0 meta l4proto {{ tcp, udp }} snat to {outside_ip}:{ports}
                oifname br0 snat to {outside_ip}
            }}"""
        self._replace_table("ip nat", chains)


@contextlib.contextmanager
def new_namespace(unshare: list[str]) -> Iterator[int]:
    pipes = subprocess.PIPE
    command = [*unshare, "sh", "-c", "echo; exec cat"]
    with subprocess.Popen(command, stdin=pipes, stdout=pipes, stderr=pipes, text=True) as holder:
        assert holder.stdout and holder.stderr
        if not holder.stdout.readline():
            raise Unavailable(f"{holder.stderr.read().strip()}; it needs root or user namespaces")
        yield holder.pid


def plug_in(switch: Namespace, host: Host, link: int, offloads: bool) -> None:
    port, interface = host.switch_port_on(link), f"eth{link}"
    switch.run(f"""
        ip link add {port} type veth peer name {interface} netns {host.pid}
        ip link set {port} master br{link} up""")
    host.run(f"""
        ip link set lo up
        ip link set {interface} up
        ip address add {host.ip_on(link)}/24 dev {interface}
        if [ -e /proc/net/if_inet6 ]; then
            ip address add {host.ipv6_on(link)}/64 dev {interface} nodad
        fi""")
    if not offloads:
        host.run(f"ethtool -K {interface} tx off tso off gso off gro off tx-udp-segmentation off")


@contextlib.contextmanager
def two_hosts(offloads: bool = False) -> Iterator[Network]:
    """Without offloads, a frame on the bridge is one packet, with its checksums complete."""
    user = [] if os.geteuid() == 0 else ["--map-root-user"]
    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="weft-hosts-")))
        switch = Namespace(stack.enter_context(new_namespace(["unshare", "--net", *user])), scratch)
        nested = switch.command("unshare", "--net")
        a, b = (Host(stack.enter_context(new_namespace(nested)), scratch, n) for n in (1, 2))
        network = Network(switch, a, b)
        network.add_link(0, offloads)
        yield network


def hosts_for(test: unittest.TestCase, offloads: bool = False) -> Network:
    """They last until the test ends. It is skipped if they cannot be made, except in CI."""
    try:
        return test.enterContext(two_hosts(offloads))
    except Unavailable as reason:
        if os.environ.get("CI") == "true":
            raise
        test.skipTest(f"no network namespaces: {reason}")
