# SPDX-License-Identifier: BSD-3-Clause
"""Real processes on two hosts, over the udp driver."""

import filecmp
import os
import random
import re
import signal
import time
from pathlib import Path
from typing import Any

from harness import (
    BUILD,
    IMPATIENT,
    TESTPMD,
    UDP,
    Outcome,
    Process,
    SystemTest,
    read_line,
    wait_until,
)
from namespaces import Host, hosts_for

COPY = BUILD / "examples" / "weft-copy"
QUICK = "--mode pingpong --size 20K --count 20"
ENDLESS = "--mode stream --size 1M --count 1G"


def with_key(key: str) -> dict[str, str]:
    return {**os.environ, "WEFT_JOB_KEY": key}


def at_home(home: Path | str) -> dict[str, str]:
    others = {name: value for name, value in os.environ.items() if name != "XDG_CONFIG_HOME"}
    return {**others, "HOME": str(home)}


class TwoHosts(SystemTest):
    """Host b listens, and host a connects."""

    chatter: re.Pattern[str] | None = None

    def setUp(self) -> None:
        self.make_hosts()

    def make_hosts(self, offloads: bool = False) -> None:
        self.network = hosts_for(self, offloads)
        self.a, self.b = self.network.a, self.network.b

    def start_on(self, host: Host, options: str, *eal: str, **settings: Any) -> Process:
        return self.start(*host.command(TESTPMD, *eal, "--", *options.split()), **settings)

    def listen(self, *eal: str, ip: str = "", **settings: Any) -> Process:
        listener = self.start_on(self.b, f"--listen {ip or self.b.ip}:7400", *eal, **settings)
        self.address = listener.listening_address(self.chatter)
        return listener

    def connect(self, options: str, *eal: str, ip: str = "", **settings: Any) -> Process:
        options = f"--connect {ip or self.b.ip}:7400 --verify --json {options}"
        return self.start_on(self.a, options, *eal, **settings)

    def assert_passes(self, listener: Process, connector: Process) -> None:
        self.assert_measured(connector.finish())
        self.assert_succeeded(listener.finish())

    def assert_all_sizes_pass(self, *eal: str) -> None:
        for options in (
            "--mode pingpong --size 8 --count 500",
            "--mode stream --size 100 --burst 32 --count 20K",
            "--mode pingpong --size 30K --count 50",
            "--mode stream --size 3M --count 4",
        ):
            with self.subTest(options):
                self.assert_passes(self.listen(*eal), self.connect(options, *eal))

    def has_ipv6(self) -> bool:
        return self.b.ipv6 in self.b.run("ip address")

    def need_ipv6(self) -> None:
        if not self.has_ipv6():
            self.skipTest("this kernel has no IPv6")

    def await_traffic(self) -> None:
        """Until the bridge has brought host b some more megabytes."""

        def received() -> int:
            return int(self.b.run("grep eth0: /proc/net/dev").partition(":")[2].split()[0])

        goal = received() + 4_000_000
        wait_until(lambda: received() >= goal, "no traffic comes")


class Transfers(TwoHosts):
    def test_udp_is_chosen_with_no_option(self) -> None:
        self.assert_all_sizes_pass()

    def test_named_and_with_offloads(self) -> None:
        self.make_hosts(offloads=True)
        self.assert_all_sizes_pass(UDP)

    def test_a_local_peer_does_not_use_the_network(self) -> None:
        listener = self.listen()
        self.assert_passes(
            listener, self.start_on(self.b, f"--connect {self.address} --json {QUICK}")
        )
        self.assertIn("Udp: 0 0 0 0", self.b.run("cat /proc/net/snmp"))

    def test_ipv6(self) -> None:
        self.need_ipv6()
        ip = f"[{self.b.ipv6}]"
        for listening in (ip, "[::]"):
            with self.subTest(listening):
                self.assert_passes(self.listen(ip=listening), self.connect(QUICK, ip=ip))

    def test_a_host_name(self) -> None:
        hosts = self.scratch_directory() / "hosts"
        hosts.write_text(f"{self.b.ip} far-side\n")
        script = f'mount --bind {hosts} /etc/hosts && exec "$@"'
        command = [TESTPMD, "--", "--connect", "far-side:7400", "--json", *QUICK.split()]
        listener = self.listen()
        named = self.a.command("unshare", "--mount", "sh", "-c", script, "sh", *command)
        self.assert_passes(listener, self.start(*named))

    def test_any_address_answers_from_the_one_that_was_asked(self) -> None:
        self.b.run("ip address add 10.77.0.22/24 dev eth0")
        listener = self.listen(ip="0.0.0.0")
        self.assertEqual(self.address, f"{self.b.ip}:7400")
        self.assert_passes(listener, self.connect(QUICK, ip="10.77.0.22"))

    def test_a_host_with_only_an_ipv6_route_does_not_give_out_its_bridge(self) -> None:
        self.need_ipv6()
        self.b.run(
            "ip -4 address flush dev eth0; ip address add fd78::2/64 dev eth0 nodad;"
            "ip -6 route add default dev eth0; ip link add one type veth peer name two;"
            "ip address add 172.17.0.1/16 dev one; ip link set one up; ip link set two up"
        )
        wait_until(lambda: "state UP" in self.b.run("ip link show one"), "the bridge stays down")
        self.listen(ip="0.0.0.0")
        self.assertRegex(self.address, r"^\[fd7")

    def test_the_listener_may_start_late(self) -> None:
        connector = self.connect(QUICK)
        while "Udp: 0 0 " in self.b.run("cat /proc/net/snmp"):
            self.assertIsNone(connector.poll())
        self.assert_passes(self.listen(), connector)


class Faults(TwoHosts):
    def test_loss(self) -> None:
        self.network.lose(10)
        self.assert_all_sizes_pass()
        self.assertGreater(self.network.dropped(), 100)

    def test_a_file_of_256_mib_crosses_at_5_percent_loss(self) -> None:
        self.network.lose(5)
        source, target = (self.scratch_directory() / name for name in ("source", "target"))
        generator = random.Random(5)
        with source.open("wb") as file:
            file.writelines(generator.randbytes(2**20) for _ in range(256))
        receiver = self.start(*self.b.command(COPY, "recv", f"{self.b.ip}:0", target))
        address = receiver.listening_address()
        self.assert_succeeded(self.execute(*self.a.command(COPY, "send", address, source)))
        self.assert_succeeded(receiver.finish())
        self.assertTrue(filecmp.cmp(source, target, shallow=False))
        self.assertGreater(self.network.dropped(), 5000)

    def test_the_ends_have_different_mtus(self) -> None:
        self.a.run("ip link set eth0 mtu 9000")
        self.b.run("ip link set eth0 mtu 700")
        self.assert_all_sizes_pass()

    def test_a_router_with_a_narrow_link(self) -> None:
        self.network.switch.run(f"""
            echo 1 > /proc/sys/net/ipv4/ip_forward
            echo 1 > /proc/sys/net/ipv4/conf/all/proxy_arp
            ip link delete br0
            ip address add 10.77.0.254/32 dev {self.a.switch_port}
            ip route add {self.a.ip} dev {self.a.switch_port}
            ip route add {self.b.ip} dev {self.b.switch_port} mtu 900
            for port in {self.a.switch_port} {self.b.switch_port}; do
                ip ntable change name arp_cache dev $port proxy_delay 0
            done""")
        self.assert_all_sizes_pass()

    def test_the_path_narrows_in_mid_transfer(self) -> None:
        listener, connector = self.listen(), self.connect(ENDLESS)
        self.await_traffic()
        self.network.drop("meta length > 1000")
        self.await_traffic()
        self.assertGreater(self.network.dropped(), 0)
        self.assertEqual((listener.poll(), connector.poll()), (None, None))

    def test_a_killed_peer_is_known_by_its_closed_port(self) -> None:
        listener, connector = self.listen(), self.connect(ENDLESS)
        self.await_traffic()
        listener.kill()
        self.assert_failed(connector.finish(), self.address, "port is closed")

    def test_by_default_an_outage_is_named_and_survived(self) -> None:
        listener, connector = self.listen(), self.connect(ENDLESS)
        self.await_traffic()
        self.network.drop("")
        self.assertIn(f"{self.address} has been silent for 5s", read_line(connector.stderr))
        time.sleep(1)
        self.network.switch.run("nft flush ruleset")
        self.await_traffic()
        connector.send_signal(signal.SIGINT)
        self.assert_measured(connector.finish())
        self.assertEqual(listener.finish().status, 0)

    def test_a_stopped_peer_is_given_up_and_told_so(self) -> None:
        listener = self.listen()
        connector = self.connect(ENDLESS, "--vdev=weft_engine0,peer_timeout=1s")
        self.await_traffic()
        listener.send_signal(signal.SIGSTOP)
        self.assert_failed(connector.finish(), self.address, "silent for 1s")
        listener.send_signal(signal.SIGCONT)
        self.assert_failed(listener.finish(), self.a.ip)


class BadInput(TwoHosts):
    def try_to_reach(self, ip: str = "") -> Outcome:
        return self.connect(QUICK, IMPATIENT, ip=ip).finish()

    def test_job_keys(self) -> None:
        listener = self.listen(env=with_key("right"))
        self.assert_failed(self.connect(QUICK, env=with_key("wrong")).finish(), "WEFT_JOB_KEY")
        self.assert_measured(self.connect(QUICK, env=with_key("right")).finish())
        self.assertRegex(listener.finish().stderr, f"refused {self.a.ip}:.*job key differs")

    def test_hosts_that_share_a_home_share_a_key(self) -> None:
        home = self.scratch_directory()
        listener = self.listen(env=at_home(home))
        stranger = self.connect(QUICK, env=at_home(self.scratch_directory())).finish()
        self.assert_failed(stranger, "job key differs", "copy", ".config/weft/job-key")
        self.assert_measured(self.connect(QUICK, env=at_home(home)).finish())
        self.assertRegex(listener.finish().stderr, f"refused {self.a.ip}:.*copy '{home}/.config")

    def test_a_key_file_that_others_can_read_is_refused_until_it_is_mended(self) -> None:
        home = self.scratch_directory()
        file = home / ".config/weft/job-key"
        file.parent.mkdir(parents=True)
        file.write_text("\ufeffsecret\r\n")
        file.chmod(0o644)
        listener = self.listen(env=at_home(home))
        self.assert_failed(self.connect(QUICK, env=at_home(home)).finish(), str(file), "chmod 600")
        self.assert_failed(self.connect(QUICK, env=with_key("secret")).finish(), "its log says why")
        file.chmod(0o600)
        self.assert_measured(self.connect(QUICK, env=with_key("secret")).finish())
        self.assertRegex(listener.finish().stderr, f"refused {self.a.ip}:.*chmod 600")

    def test_with_no_place_for_a_key_only_local_peers_work(self) -> None:
        homeless = {"env": at_home("/proc")}
        listener = self.listen(ip="0.0.0.0", **homeless)
        self.assert_failed(self.connect(QUICK, **homeless).finish(), "cannot be made", "WEFT_JOB_KEY")
        local = self.start_on(self.b, f"--connect {self.address} --json {QUICK}", **homeless)
        self.assert_passes(listener, local)
        for options in (f"--pair {QUICK}", "--procs 3 --mode allreduce --size 8 --count 5"):
            self.assert_measured(self.start_on(self.a, f"{options} --json", UDP, **homeless).finish())

    def test_a_host_name_that_is_loopback(self) -> None:
        hosts = self.scratch_directory() / "hosts"
        hosts.write_text("127.0.1.1 server\n")
        script = f"mount --bind {hosts} /etc/hosts && exec {TESTPMD} -- --listen server:7400"
        listener = self.start(*self.b.command("unshare", "--mount", "sh", "-c", script))
        self.assertRegex(read_line(listener.stderr), "'server:7400'.* loopback address 127.0.1.1")

    def test_a_firewall_that_rejects(self) -> None:
        for host, hook, verdict, words in (
            (self.b, "input", "reject with icmpx admin-prohibited", "a firewall rejects"),
            (self.b, "input", "reject", "a firewall there rejects"),
            (self.a, "output", "drop", "a firewall rejects"),
        ):
            host.run(f"""nft -f - <<RULES
                table inet wall {{
                    chain wall {{ type filter hook {hook} priority 0; udp dport 7400 {verdict}; }}
                }}\nRULES""")
            for ip in (self.b.ip, f"[{self.b.ipv6}]")[: 2 if self.has_ipv6() else 1]:
                with self.subTest(verdict, ip=ip):
                    self.assert_failed(self.try_to_reach(ip), words)
            host.run("nft flush ruleset")

    def test_a_closed_port(self) -> None:
        self.assert_failed(self.try_to_reach(), f"{self.b.ip}:7400", "nothing listens")

    def test_an_address_with_no_route(self) -> None:
        self.assert_failed(self.try_to_reach("192.0.2.1"), "192.0.2.1", "no route")

    def test_an_address_that_no_host_has(self) -> None:
        self.a.run("ip ntable change name arp_cache dev eth0 retrans 10")
        self.assert_failed(self.try_to_reach("10.77.0.9"), "10.77.0.9", "host is unreachable")

    def test_a_firewall(self) -> None:
        self.network.drop("udp dport 7400")
        self.assert_failed(self.try_to_reach(), "nothing answers")

    def test_a_link_that_is_down(self) -> None:
        self.a.run("ip link set eth0 down")
        self.assert_failed(self.try_to_reach(), "eth0 is down")

    def test_a_name_that_does_not_resolve(self) -> None:
        self.assert_failed(self.try_to_reach("nowhere.invalid"), "nowhere.invalid", "resolve")

    def test_listening_where_it_cannot(self) -> None:
        foreign = self.start_on(self.b, f"--listen {self.a.ip}:7400")
        self.assert_refused(foreign.finish(), self.a.ip, "address of this host")
        self.listen(UDP)
        second = self.start_on(self.b, f"--listen {self.address}", UDP)
        self.assert_refused(second.finish(), "7400", "in use")
        elsewhere = self.start_on(self.b, "--listen 127.0.0.2:7400", UDP)
        self.assert_refused(elsewhere.finish(), "7400", "in use")

    def test_wrong_devargs(self) -> None:
        for wrong, words in (("buffer=1", "buffer"), ("mtu=1500", "offload")):
            outcome = self.start_on(self.b, f"--listen {self.b.ip}:0", f"{UDP},{wrong}").finish()
            self.assert_refused(outcome, words)
