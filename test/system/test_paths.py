# SPDX-License-Identifier: BSD-3-Clause
"""Real processes on two hosts with several links, a NAT, or only TCP between them."""

import json
import re
import select
import signal
import subprocess
import sys
import time
from dataclasses import replace

from harness import IMPATIENT, TESTPMD, UDP, read_line, wait_until
from test_ethdev import CHATTER, on_port, without_chatter
from test_udp import QUICK, TwoHosts

STREAM = "--mode stream --size 300K"
ATOMICS = "--mode stream --op fadd --size 8 --burst 16"
TCP = "--vdev=weft_tcp0"
LOST = re.compile(r"^weft.net: lost the \w+ path from (\S+) to .*\n", re.MULTILINE)

# Takes one caller at a time, as `ssh -L` or socat would forward it.
FORWARDER = """
import selectors, socket, sys
listener = socket.create_server(("127.0.0.1", 7500))
print(flush=True)
while True:
    ends = listener.accept()[0], socket.create_connection((sys.argv[1], 7400))
    selector = selectors.DefaultSelector()
    for end, other in (ends, ends[::-1]):
        end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        selector.register(end, selectors.EVENT_READ, other)
    while data := (key := selector.select()[0][0]).fileobj.recv(65536):
        key.data.sendall(data)
"""
SQUATTER = """
import signal, socket
held = socket.create_server(("", 7400))
print(flush=True)
signal.pause()
"""


class Streams(TwoHosts):
    """Checked traffic that goes on until the test ends it."""

    def begin(self, options=STREAM, on_a=(), on_b=(), listening="0.0.0.0"):
        self.listener = self.listen(*on_b, ip=listening)
        self.connector = self.connect(f"{options} --stats-period 0.05", *on_a)
        self.await_progress()

    def await_progress(self):
        """Until messages have completed in several periods that began after this call."""
        self.drain()
        periods = 0
        while periods < 3:
            periods += json.loads(read_line(self.connector.stdout))["count"] > 0

    def drain(self):
        while select.select([self.connector.stdout], [], [], 0)[0]:
            self.assertNotEqual(read_line(self.connector.stdout), "", "it has ended")

    def await_use(self, *links):
        for link in links:
            goal = self.b.received(link) + 2_000_000
            wait_until(lambda: self.drain() or self.b.received(link) > goal, f"link {link} is idle")

    def end(self):
        """Returns the local addresses of the paths that the connector has warned of."""
        self.connector.send_signal(signal.SIGINT)
        outcomes = [without_chatter(side.finish()) for side in (self.connector, self.listener)]
        for outcome in outcomes:
            self.assert_succeeded(replace(outcome, stderr=LOST.sub("", outcome.stderr)))
        self.assertEqual(outcomes[0].records()[-1]["errors"], 0)
        return LOST.findall(outcomes[0].stderr)

    def paths(self, *eal, ip="", listening="0.0.0.0", on_b=()):
        """The driver, remote address and state of each path of a short run."""
        listener = self.listen(*on_b, ip=listening)
        options = f"-i --connect {ip or self.b.ip}:7400 {QUICK}"
        shell = self.start_on(self.a, options, *eal, stdin=subprocess.PIPE)
        shell.stdin.write(b"start\nstart\nshow peers\nquit\n")
        outcome = shell.finish()
        self.assert_succeeded(outcome)
        self.assert_succeeded(listener.finish())
        row = r"driver: (\w+)\s+local: \S+\s+remote: (\S+):7400\s+state: (\w+)\s+bytes_sent: [1-9]"
        return sorted(re.findall(row, outcome.stdout))


class TwoLinks(Streams):
    chatter = CHATTER

    def setUp(self):
        super().setUp()
        self.network.add_link(1)
        for link in (0, 1):
            self.network.shape(link, 100)

    def test_one_path_is_kept_for_each_interface(self):
        self.assertEqual(self.paths(), [("udp", "10.77.0.2", "up"), ("udp", "10.77.1.2", "up")])

    def test_a_link_with_only_ipv6_is_used(self):
        self.need_ipv6()
        self.b.run("ip -4 address flush dev eth1")
        self.assertEqual(self.paths(), [("udp", "10.77.0.2", "up"), ("udp", "[fd77:1::2]", "up")])

    def test_iface_or_a_listening_address_leaves_other_links_out(self):
        only = [("udp", "10.77.1.2", "up")]
        for named in (f"{UDP},iface=eth1", "--vdev=weft_engine0,iface=lo+eth1"):
            self.assertEqual(self.paths(named, ip="10.77.1.2"), only)
            self.assertEqual(self.paths(ip="10.77.1.2", on_b=[named]), only)
        self.assertEqual(self.paths(ip="10.77.1.2", listening="10.77.1.2"), only)
        self.assert_failed(self.connect(QUICK, f"{UDP},iface=eth1").finish(), "iface leaves out")
        self.assert_failed(self.connect(QUICK, f"{UDP},iface=eht1").finish(), "no interface", "eht1")

    def test_nothing_is_accepted_on_an_interface_that_is_left_out(self):
        self.listen("--vdev=weft_engine0,iface=eth1", ip="0.0.0.0")
        self.assert_failed(self.connect(QUICK, IMPATIENT).finish(), "no connection")

    def assert_survives_each_cut(self, **how):
        self.begin(**how)
        for link, cut in ((0, self.network.cut), (1, self.network.unplug)):
            self.await_use(0, 1)
            cut(link)
            self.await_progress()
            self.network.mend(link)
        self.await_use(0, 1)
        self.end()

    def test_either_link_may_be_cut_and_is_used_again(self):
        self.assert_survives_each_cut()

    def test_the_same_with_a_dpdk_port_beside_a_socket(self):
        port = on_port("net_af_packet0,iface=eth1", "10.77.1.9")
        self.b.run("ip address flush dev eth1")
        self.assert_survives_each_cut(on_b=(*port, UDP))

    def test_the_same_over_two_dpdk_ports_on_each_side(self):
        def ports(host):
            for link in (0, 1):
                host.run(f"ip address flush dev eth{link}")
                yield f"--vdev=net_af_packet{link},iface=eth{link}"
                ip = f"10.77.{link}.{host.number}"
                yield f"--vdev=weft_ethdev{link},port=net_af_packet{link},ip={ip}/24"

        self.assert_survives_each_cut(on_a=tuple(ports(self.a)), on_b=tuple(ports(self.b)))

    def test_atomics_go_on_and_a_lost_path_gives_one_warning(self):
        self.begin(ATOMICS)
        self.network.cut(0)
        self.assertEqual(LOST.findall(read_line(self.connector.stderr)), ["10.77.0.1"])
        self.await_progress()
        self.assertEqual(self.end(), [])

    def test_two_interfaces_lead_to_one_address_if_rules_route_by_the_source(self):
        self.a.run("""
            ip rule add from 10.77.1.1 table 7
            ip route add default via 10.77.1.2 table 7""")
        self.begin(listening=self.b.ip)
        self.await_use(0, 1)
        self.network.cut(0)
        self.await_progress()
        self.end()
        for driver in (UDP, TCP):
            self.assert_passes(self.listen(), self.connect(QUICK, f"{driver},iface=eth1"))

    def test_a_named_interface_may_get_its_address_later(self):
        listener = self.listen("--vdev=weft_engine0,iface=eth1", ip="0.0.0.0")
        self.b.run("ip address add 10.77.1.8/24 dev eth1 label eth1:8")
        self.assert_passes(listener, self.connect(QUICK, ip="10.77.1.8"))

    def test_a_link_that_is_added_later_is_used(self):
        self.begin()
        self.network.add_link(2)
        self.await_use(2)
        self.end()

    def test_ipv6_takes_over_on_a_link_that_stops_passing_ipv4(self):
        self.need_ipv6()
        self.begin(on_a=[UDP])
        self.network.drop("ether type ip")
        self.await_progress()
        self.end()

    def test_a_killed_peer_is_noticed(self):
        self.begin()
        self.listener.kill()
        self.assert_failed(self.connector.finish(20), "port is closed")


class Moves(Streams):
    def test_new_mappings_of_a_nat(self):
        self.network.put_behind_nat()
        self.begin(on_a=[UDP])
        for outside in ("10.77.0.1", "10.77.0.5"):
            self.network.forget_mappings(outside)
            self.await_progress()
        self.end()

    def test_a_new_address_of_the_client(self):
        for number, driver in enumerate((UDP, TCP)):
            self.begin(on_a=[driver])
            self.a.run(f"ip address flush dev eth0; ip address add 10.77.0.{7 + number}/24 dev eth0")
            self.await_progress()
            self.end()


class Tcp(Streams):
    def python_on(self, host, script, *arguments):
        process = self.start(*host.command(sys.executable, "-c", script, *arguments))
        read_line(process.stdout)
        return process

    def test_it_is_chosen_with_no_option_if_udp_is_dropped(self):
        self.network.drop("meta l4proto udp")
        self.assert_all_sizes_pass()
        self.assertIn(("tcp", self.b.ip, "up"), self.paths())

    def test_a_connection_turns_to_it_and_back(self):
        def streams():
            self.drain()
            return self.b.run("ss -Htn state established").count(":7400")

        self.begin()
        self.network.drop("meta l4proto udp")
        self.await_progress()
        self.assertGreater(streams(), 0)
        self.network.drop("meta l4proto sctp")
        wait_until(lambda: streams() == 0, "it stays with TCP")
        self.await_progress()
        self.end()

    def test_through_a_forwarded_local_port(self):
        self.python_on(self.a, FORWARDER, self.b.ip)
        self.network.drop("meta l4proto udp")
        listener = self.listen(ip="0.0.0.0")
        options = "--connect 127.0.0.1:7500 --verify --json --mode pingpong --size 300K --count 20"
        self.assert_passes(listener, self.start_on(self.a, options))

    def test_a_listener_goes_on_without_a_port_that_is_taken_unless_it_is_named(self):
        self.python_on(self.b, SQUATTER)
        self.assert_passes(self.listen(), self.connect(QUICK))
        named = self.start_on(self.b, f"--listen {self.b.ip}:7400", UDP, TCP)
        self.assert_failed(named.finish(), "TCP port 7400 is in use")

    def test_a_stranger_and_its_bytes_are_turned_away(self):
        listener = self.listen()
        talk = f"exec 3<>/dev/tcp/{self.b.ip}/7400; echo GET / HTTP/1.0 >&3; cat <&3"
        self.assertEqual(self.execute(*self.a.command("bash", "-c", talk)).stdout, "")
        self.assert_passes(listener, self.connect(QUICK, TCP))

    def test_either_side_notices_that_the_other_was_killed(self):
        for kills_listener in (True, False):
            self.begin(on_a=[TCP])
            sides = [self.listener, self.connector][:: 1 if kills_listener else -1]
            sides[0].kill()
            self.assert_failed(sides[1].finish(20), "port is closed")

    def test_an_idle_listener_is_not_read_at_each_poll(self):
        log = self.scratch_directory() / "calls"
        tracing = ("strace", "--follow-forks", "--summary-only", "--output", log)
        tracing += ("--env=ASAN_OPTIONS=detect_leaks=0",)  # The leak check needs ptrace itself.
        program = (TESTPMD, UDP, TCP, "--", "--listen", f"{self.b.ip}:7400")
        began = time.monotonic()
        listener = self.start(*self.b.command(*tracing, *program))
        listener.listening_address()
        self.assert_passes(listener, self.connect("--mode pingpong --size 8 --count 5000", UDP))
        ticks = (time.monotonic() - began) * 1000
        rows = (line.split() for line in log.read_text().splitlines()[2:-2])
        calls = {words[-1]: int(words[3]) for words in rows}
        # A tick does read it, and on a busy host most polls have one.
        reads = calls["recvmsg"] + calls.get("recvmmsg", 0)
        self.assertLess(calls["epoll_wait"], max(reads / 2, ticks))
