# SPDX-License-Identifier: BSD-3-Clause
"""Real processes on two hosts, over DPDK's software ports."""

import os
import re
import signal
import sys
from dataclasses import replace
from pathlib import Path

from harness import BUILD, IMPATIENT, LCORES, UDP, Outcome, Process, floating_lcores, read_line
from namespaces import Host
from test_udp import ENDLESS, QUICK, TwoHosts

# Small packets, segments and a rendezvous.
RUNS = (
    "--mode stream --size 100 --burst 32 --count 5K",
    "--mode pingpong --size 30K --count 10",
    "--mode stream --size 1M --count 2",
)

# What DPDK's drivers and their libraries print at every start.
CHATTER = re.compile(r"^(libbpf|libxdp|(\w+: )?\w+\(\)): .*\n", re.MULTILINE)


def without_chatter(outcome: Outcome) -> Outcome:
    return replace(outcome, stderr=CHATTER.sub("", outcome.stderr))


def on_port(device: str, ip: str, keys: str = "") -> tuple[str, ...]:
    name = device.partition(",")[0]
    return (f"--vdev={device}", f"--vdev=weft_ethdev0,port={name},ip={ip}/24{keys}")


def af_packet(ip: str, keys: str = "") -> tuple[str, ...]:
    return on_port("net_af_packet0,iface=eth0", ip, keys)


def af_xdp(ip: str) -> tuple[str, ...]:
    return on_port("net_af_xdp0,iface=eth0", ip)


class Ports(TwoHosts):
    chatter = CHATTER

    def assert_succeeded(self, outcome: Outcome) -> None:
        super().assert_succeeded(without_chatter(outcome))

    def assert_failed(self, outcome: Outcome, *words: str) -> None:
        super().assert_failed(without_chatter(outcome), *words)

    def need_root(self, reason: str) -> None:
        if os.geteuid() != 0:
            self.assertNotEqual(os.environ.get("CI"), "true", reason)
            self.skipTest(reason)

    def assert_runs_pass(
        self, on_a: tuple[str, ...], on_b: tuple[str, ...], runs: tuple[str, ...] = RUNS
    ) -> None:
        for options in runs:
            with self.subTest(options):
                self.assert_passes(self.listen(*on_b), self.connect(options, *on_a))

    def assert_talks_to_a_socket(self, on_b: tuple[str, ...]) -> None:
        """Host a has no option. Each side connects in turn, and data goes both ways."""
        self.assert_runs_pass((), on_b, RUNS[1:])
        self.a, self.b = self.b, self.a
        self.assert_runs_pass(on_b, (), RUNS[1:2])

    def assert_gets_single_datagrams(self, on_b: tuple[str, ...]) -> None:
        self.make_hosts(offloads=True)
        # Linux neither segments nor joins datagrams that have no checksum. Greetings are short.
        self.network.drop(f"oifname {self.b.switch_port} meta length > 500 udp checksum != 0")
        self.assert_talks_to_a_socket(on_b)
        self.assertEqual(self.network.dropped(), 0)

    def assert_resumes(self, on_a: tuple[str, ...], interface: str) -> None:
        listener, connector = self.listen(UDP), self.connect(ENDLESS, *on_a)
        self.await_traffic()
        self.a.run(f"ip link set {interface} down; sleep 0.1; ip link set {interface} up")
        self.await_traffic()
        self.assertEqual((listener.poll(), connector.poll()), (None, None))


class Memif(Ports):
    def setUp(self) -> None:
        super().setUp()
        self.socket = self.scratch_directory() / "memif"

    def memif(self, role: str, host: Host) -> tuple[str, ...]:
        device = f"net_memif0,role={role},socket={self.socket},socket-abstract=no"
        return on_port(device, host.ip)

    def test_transfers_leave_no_socket_file(self) -> None:
        self.assert_runs_pass(self.memif("client", self.a), self.memif("server", self.b))
        self.assertFalse(self.socket.exists())

    def test_the_client_may_start_first(self) -> None:
        self.assert_runs_pass(self.memif("server", self.a), self.memif("client", self.b), (QUICK,))

    def test_a_client_with_no_server(self) -> None:
        outcome = self.connect(QUICK, IMPATIENT, *self.memif("client", self.a)).finish()
        self.assert_failed(outcome, self.b.ip, "link is down")


class AfPacket(Ports):
    def test_transfers_beside_a_kernel_that_has_the_same_address(self) -> None:
        self.assert_runs_pass(af_packet(self.a.ip), af_packet(self.b.ip))

    def test_the_kernel_gives_the_address_and_the_gateway(self) -> None:
        self.network.switch.run(f"""
            echo 1 > /proc/sys/net/ipv4/ip_forward
            ip link delete br0
            ip address add 10.78.0.254/24 dev {self.a.switch_port}
            ip address add 10.77.0.254/24 dev {self.b.switch_port}""")
        self.a.run("""
            ip address flush dev eth0
            ip address add 10.78.0.1/32 dev eth0
            ip route add default via 10.78.0.254 dev eth0 onlink""")
        self.b.run("ip route add 10.0.0.0/8 via 10.77.0.254")
        port = ("--vdev=net_af_packet0,iface=eth0", "--vdev=weft_ethdev0,port=net_af_packet0")
        self.assert_runs_pass(port, port, RUNS[-1:])

    def test_ipv6_to_a_socket(self) -> None:
        self.a.run("ip address flush dev eth0")
        listener = self.start_on(self.b, "--listen [fd77::2]:7400", UDP)
        listener.listening_address()
        link = "--vdev=weft_ethdev0,port=net_af_packet0,ip=fd77::1/64"
        connector = self.connect(RUNS[1], "--vdev=net_af_packet0,iface=eth0", link, ip="[fd77::2]")
        self.assert_passes(listener, connector)

    def test_transfers_at_5_percent_loss_on_addresses_of_its_own(self) -> None:
        self.network.lose(5)
        for host in (self.a, self.b):
            host.run("ip address flush dev eth0")
        self.assert_runs_pass(af_packet(self.a.ip), af_packet(self.b.ip), RUNS[-1:])
        self.assertGreater(self.network.dropped(), 0)

    def test_a_port_talks_to_a_socket(self) -> None:
        self.a.run("ip address flush dev eth0")
        self.assert_runs_pass(af_packet(self.a.ip), (UDP,), RUNS[1:2])

    def test_a_socket_with_offloads_sends_it_single_datagrams(self) -> None:
        self.assert_gets_single_datagrams(af_packet(self.b.ip))

    def test_traffic_resumes_after_the_interface_was_down(self) -> None:
        self.assert_resumes(af_packet(self.a.ip), "eth0")

    def test_a_socket_reaches_the_worker_on_each_lcore_of_a_port(self) -> None:
        # The kernel spreads packets over the queues by a hash, also over the one without a worker.
        self.b.run("ip address flush dev eth0")
        port = on_port("net_af_packet0,iface=eth0,qpairs=4", self.b.ip)
        address = f"{self.b.ip}:7400"
        serve = (*port, "--", "serve", address)
        crowded = self.execute(*self.b.command(LCORES, floating_lcores(5), *serve))
        self.assert_refused(crowded, "has 4 queue pairs at most, not 5")
        server = self.start(*self.b.command(LCORES, floating_lcores(3), *serve))
        asked = self.execute(*self.a.command(LCORES, "ask", address, "text"))
        self.assertEqual(asked, Outcome(0, "".join(f"worker {at}: TEXT\n" for at in range(3)), ""))
        self.assert_succeeded(self.execute(*self.a.command(LCORES, "stop", address)))
        self.assertEqual(server.finish().status, 0)

    def test_through_a_gateway_with_a_narrow_link(self) -> None:
        self.network.switch.run(f"""
            echo 1 > /proc/sys/net/ipv4/ip_forward
            ip link delete br0
            ip address add 10.78.0.254/24 dev {self.a.switch_port}
            ip address add 10.77.0.254/24 dev {self.b.switch_port}
            ip route add {self.b.ip} dev {self.b.switch_port} mtu 900""")
        on_a = af_packet("10.78.0.1", ",gateway=10.78.0.254")
        self.assert_runs_pass(on_a, af_packet(self.b.ip, ",gateway=10.77.0.254"), RUNS[-1:])

    def test_a_killed_peer_is_known_by_its_closed_port(self) -> None:
        listener = self.listen(UDP)
        connector = self.connect(ENDLESS, *af_packet(self.a.ip))
        self.await_traffic()
        listener.kill()
        self.assert_failed(connector.finish(), self.address, "port is closed")


class Forwarding(Ports):
    """examples/forward.cpp on both hosts. Each one's edge port leads to the switch's x1 or x2."""

    def forwarder(self, host: Host, partner: Host) -> Process:
        self.network.switch.run(f"""
            ip link add x{host.number} type veth peer name edge netns {host.pid}
            ip link set x{host.number} addrgenmode none
            ip link set x{host.number} up""")
        host.run("ip address flush dev eth0; ip link set edge addrgenmode none; ip link set edge up")
        eal = "--no-huge -m 128 --no-pci --no-shconf --no-telemetry".split()
        ports = ("--vdev=net_af_packet0,iface=eth0", "--vdev=net_af_packet1,iface=edge")
        program = (BUILD / "examples/weft-forward", floating_lcores(1), *eal, *ports)
        process = self.start(*host.command(*program, "--", f"{host.ip}/24", partner.ip))
        self.assertEqual(read_line(process.stdout), "forwarding\n")
        return process

    def test_packets_and_messages_share_a_port(self) -> None:
        on_a, on_b = self.forwarder(self.a, self.b), self.forwarder(self.b, self.a)
        experimental_type, ipv4 = "88b5", "0800"
        for way, count, hearer in ((("x1", "x2"), 30, on_b), (("x2", "x1"), 7, on_a)):
            header = f"02000000000{way[1][1]}02000000000{way[0][1]}{experimental_type}"
            frames = [header + os.urandom(46 + 48 * n).hex() for n in range(count)]
            edges = (sys.executable, Path(__file__).with_name("edges.py"), *way, *frames)
            arrived = self.execute(*self.network.switch.command(*edges)).stdout.split()
            self.assertEqual([each for each in arrived if each.startswith(header)], frames)
            while (line := read_line(hearer.stdout)) != f"the partner has forwarded {count}\n":
                self.assertRegex(line, r"^the partner has forwarded \d+$")
            self.assertNotIn(ipv4, [each[24:28] for each in arrived])
        for process in (on_a, on_b):
            process.send_signal(signal.SIGINT)
            self.assertEqual(process.finish().status, 0)


class AfXdp(Ports):
    def setUp(self) -> None:
        self.need_root("net_af_xdp needs root, to load its program")
        super().setUp()
        # Closing the port does not free this record of libxdp's.
        self.ignore_leaks("xsk_umem__create")

    def test_transfers_leave_no_program_attached(self) -> None:
        self.assert_runs_pass(af_xdp(self.a.ip), af_xdp(self.b.ip))
        self.assertNotIn("xdp", self.a.run("ip link show eth0"))

    def test_a_socket_with_offloads_sends_it_single_datagrams(self) -> None:
        self.assert_gets_single_datagrams(af_xdp(self.b.ip))

    def test_traffic_resumes_after_the_interface_was_down(self) -> None:
        self.assert_resumes(af_xdp(self.a.ip), "eth0")


class Tap(Ports):
    def setUp(self) -> None:
        self.need_root("net_tap needs root, to open /dev/net/tun")
        super().setUp()

    def bridged_tap(self, host: Host) -> tuple[str, ...]:
        """The tap is made first, so that it is on the bridge from the port's start."""
        host.run("""
            ip address flush dev eth0
            ip tuntap add dtap0 mode tap multi_queue
            ip link add br0 up type bridge
            ip link set eth0 master br0
            ip link set dtap0 master br0""")
        return on_port("net_tap0,iface=dtap0", host.ip)

    def test_transfers(self) -> None:
        self.assert_runs_pass(self.bridged_tap(self.a), self.bridged_tap(self.b))

    def test_a_socket_accepts_its_offloaded_checksums(self) -> None:
        self.assert_runs_pass(self.bridged_tap(self.a), (UDP,), (QUICK,))

    def test_a_socket_with_offloads_talks_to_it(self) -> None:
        self.make_hosts(offloads=True)
        self.assert_talks_to_a_socket(self.bridged_tap(self.b))

    def test_traffic_resumes_after_the_interface_was_down(self) -> None:
        self.assert_resumes(self.bridged_tap(self.a), "dtap0")


class BadInput(Ports):
    def try_to_reach(self, ip: str = "") -> Outcome:
        return self.connect(QUICK, IMPATIENT, *af_packet(self.a.ip), ip=ip).finish()

    def test_an_unknown_port(self) -> None:
        outcome = self.connect(QUICK, f"--vdev=weft_ethdev0,port=eth0,ip={self.a.ip}/24").finish()
        self.assert_refused(outcome, "no DPDK port", "eth0", "there are none", "--vdev=net_")

    def test_a_link_that_is_down(self) -> None:
        self.a.run("ip link set eth0 down")
        self.assert_failed(self.try_to_reach(), "link is down")

    def test_an_address_that_no_host_has(self) -> None:
        self.assert_failed(self.try_to_reach("10.77.0.9"), "10.77.0.9", "host is unreachable")

    def test_another_subnet_and_no_gateway(self) -> None:
        self.assert_failed(self.try_to_reach("192.0.2.1"), "192.0.2.1", "give gateway=IP")

    def test_a_udp_port_that_the_kernel_has_given_away(self) -> None:
        self.listen(UDP)
        second = self.start_on(self.b, f"--listen {self.address}", *af_packet(self.b.ip))
        self.assert_refused(second.finish(), "7400", "in use")
