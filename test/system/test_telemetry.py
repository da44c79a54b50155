# SPDX-License-Identifier: BSD-3-Clause
"""Real processes, read by DPDK's own dpdk-telemetry.py; and weft-testpmd's --info."""

import json
import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from harness import (
    ANY_PORT,
    BUILD,
    PATIENCE_SECONDS,
    TESTPMD,
    UDP,
    Process,
    SystemTest,
    Word,
    read_line,
)
from mpi_jobs import MpiTest
from namespaces import Host, hosts_for
from test_mpi_provider import OPEN_MPI

WATCHED = BUILD / "test" / "system" / "watched"
PATIENT = "--vdev=weft_engine0,peer_timeout=600s,connect_timeout=600s"

Row = dict[str, Any]


class Reader:
    """One run of dpdk-telemetry.py."""

    def __init__(self, test: SystemTest, directory: Path, prefix: str) -> None:
        env = os.environ | {"RUNTIME_DIRECTORY": str(directory), "PYTHONUNBUFFERED": "1"}
        self.tool = test.start("dpdk-telemetry.py", "-f", prefix, stdin=subprocess.PIPE, env=env)

    def ask(self, command: str) -> Any:
        assert self.tool.stdin
        self.tool.stdin.write(f"{command}\n".encode())
        return json.loads(read_line(self.tool.stdout))[command.partition(",")[0]]

    def rows(self, topic: str) -> list[Row]:
        """Of all pages."""
        found: list[Row] = []
        while True:
            page = self.ask(f"/weft/{topic},{len(found)}")
            found += [page[str(n)] for n in range(len(found), page.get("next", page["rows"]))]
            if "next" not in page:
                return found

    def await_row(self, topic: str, holds: Callable[[Row], bool] = lambda _: True) -> Row:
        end = time.monotonic() + PATIENCE_SECONDS
        while True:
            rows = self.rows(topic)
            for row in rows:
                if row.get("state") != "not polled" and holds(row):
                    return row
            assert time.monotonic() < end, rows
            time.sleep(0.02)


def whole(row: Row, name: str) -> str:
    return row[name] + "".join(row.get(f"{name}_{piece}", "") for piece in range(2, 9))


class TelemetryTest(SystemTest):
    def assert_has(self, row: Row, **expected: Any) -> None:
        self.assertEqual({name: row.get(name) for name in expected}, expected)


class Processes(TelemetryTest):
    def watch(
        self, *words: Word, host: Host | None = None, program: Path = WATCHED, **options: Any
    ) -> tuple[Process, str, Reader]:
        directory = self.scratch_directory()
        command = ["env", f"RUNTIME_DIRECTORY={directory}", program, "--telemetry", PATIENT, *words]
        process = self.start(*(host.command(*command) if host else command), **options)
        return process, process.listening_address(), Reader(self, directory, "rte")

    def test_each_command_answers_while_the_worker_sleeps(self) -> None:
        _, address, reader = self.watch("--vdev=weft_shm0,ring=1M", "--", ANY_PORT)
        topics = ["config", "host", "links", "paths", "peers", "queues", "waits", "workers"]
        commands = [f"/weft/{topic}" for topic in topics]
        self.assertEqual([name for name in reader.ask("/") if "weft" in name], commands)
        for command in commands:
            self.assertIn("Returns", reader.ask(f"/help,{command}")[command])
            self.assertIn("rows", reader.ask(command))
        self.assert_has(reader.await_row("workers,state=sleeping"), address=address, endpoints=1)
        self.assert_has(reader.await_row("config,device=weft_shm0"), ring="1M", rendezvous="32K")
        self.assertEqual(reader.ask("/weft/links,99999999999").keys(), {"rows"})
        self.assertEqual(reader.rows("links,worker=1"), [])
        refusal = reader.ask('/weft/peers,"' + "é" * 40)
        self.assertRegex(whole(refusal, "error"), r"""^cannot read '"(\\xc3\\xa9){15}.*=VALUE$""")

    def test_a_thread_that_does_not_poll_is_named_and_its_peer_waits_for_it(self) -> None:
        program = self.scratch_directory() / 'é") R \\\n'
        program.symlink_to(WATCHED)
        stuck, address, reader = self.watch("--", ANY_PORT, program=program, stdin=subprocess.PIPE)
        (row,) = reader.rows("waits,what=connection")
        self.assert_has(row, state="not polled", thread=stuck.pid, address=address)
        self.assertIn(r"""its thread '\xc3\xa9") R \\x0a' is blocked""", whole(row, "problem"))

        _, senders_address, sender = self.watch("--", ANY_PORT, address, 1, 300)
        queued = sender.await_row("waits,what=queued operations")
        self.assertEqual(queued["peer"], address)
        self.assertEqual(queued["waits_for"], "the peer to poll, and answer the handshake")
        peer = sender.await_row("peers")
        self.assert_has(peer, state="connecting", pid=stuck.pid, credit_stalls=1)
        self.assertEqual(peer["sent"] + queued["count"], 300)

        assert stuck.stdin
        stuck.stdin.close()
        peer = reader.await_row("peers,received=300")
        self.assert_has(peer, peer=f"{senders_address}/1", held=300, unexpected_bytes=300_000)
        self.assert_has(reader.await_row("waits"), what="unexpected messages", count=300, tag="0x7")

    def test_long_lists_come_in_pages_and_no_row_is_lost(self) -> None:
        _, address, reader = self.watch(UDP, "--", ANY_PORT)
        _, senders_address, sender = self.watch(UDP, "--", ANY_PORT, address, 300, 1)
        reader.await_row("links,received=300")
        reader.await_row("workers,state=sleeping")
        while len(peers := reader.rows("peers")) == 1:  # It was kept from its core.
            pass
        expected = [f"{senders_address}/{number}" for number in range(1, 301)]
        self.assertCountEqual([row["peer"] for row in peers], expected)
        self.assertEqual({row["why"] for row in peers}, {"the peer chose the link"})
        self.assert_has(sender.await_row("queues,endpoint=300"), address=expected[-1])

    def test_stray_datagrams_are_counted_by_cause(self) -> None:
        process, address, reader = self.watch(UDP + ",buffer=64K", "--", ANY_PORT)
        target = ("127.0.0.1", int(address.partition(":")[2]))
        stray = self.enterContext(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
        for length in (3, 3, 3, 20_000):
            stray.sendto(b"\xff" * length, target)
        link = reader.await_row("links,packets_received=4")
        self.assert_has(link, dropped_malformed=3, dropped_oversized=1, dropped_by_kernel=0)

        process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, process.pid, os.WSTOPPED)
        for _ in range(1000):
            stray.sendto(b"\xff", target)
        process.send_signal(signal.SIGCONT)
        link = reader.await_row(
            "links", lambda row: row["packets_received"] + row["dropped_by_kernel"] == 1004
        )
        self.assertGreater(link["dropped_by_kernel"], 0)

    def test_the_counters_account_for_each_packet_that_a_network_loses(self) -> None:
        network = hosts_for(self)
        _, address, receiver = self.watch(UDP, "--", f"{network.b.ip}:7400", host=network.b)
        network.drop("udp dport 7400 udp length > 900 numgen inc mod 10 == 9")
        words = (UDP, "--", f"{network.a.ip}:0", address, 1, 500)
        _, _, sender = self.watch(*words, host=network.a)
        receiver.await_row("peers,received=500")
        peer = sender.await_row("peers,in_flight=0")

        def accounts_for_all(link: Row) -> bool:
            arrived = link["packets_received"] + link["dropped_by_kernel"]
            return arrived + network.dropped() == sender.await_row("links")["packets_sent"]

        lost = receiver.await_row("links", accounts_for_all)["dropped_by_kernel"]
        lost += network.dropped()
        duplicates = receiver.await_row("peers")["dropped_duplicate"]
        self.assertGreater(lost, 30)
        # Packets without a message, such as probes of the path's MTU, are not sent again.
        others = sender.await_row("links")["packets_sent"] - 500 - peer["retransmitted"]
        self.assertIn(lost + duplicates - peer["retransmitted"], range(others + 1))
        self.assert_has(sender.await_row("links"), retransmitted=peer["retransmitted"])
        self.assertGreater(peer["rtt_ns"], 1000)


class Info(TelemetryTest):
    def info(self, *command: Word, **options: Any) -> dict[str, Row]:
        outcome = self.execute(*command, "--", "--info", "--json", **options)
        self.assert_succeeded(outcome)
        return {record["item"]: record for record in outcome.records()}

    def info_on_staged_host(self, script: str) -> dict[str, Row]:
        """As a user with no privileges and no network, after `script` has run."""
        hosts_for(self)  # It knows when to do without namespaces.
        env = os.environ | {"RUNTIME_DIRECTORY": str(self.scratch_directory())}
        stage = f"""
            mount -t tmpfs none /proc/sys/kernel; mkdir /proc/sys/kernel/yama
            mount -t tmpfs none /sys/kernel; cd /sys/kernel
            mkdir -p mm/hugepages/hugepages-2048kB; cd mm/hugepages/hugepages-2048kB
            {script}; exec "$@"
        """
        apart = ("unshare", "--map-root-user", "--mount", "--net")
        return self.info(*apart, "sh", "-ec", stage, "sh", TESTPMD, env=env)

    def test_each_lack_has_its_command(self) -> None:
        host = self.info_on_staged_host(
            "echo 1 > /proc/sys/kernel/yama/ptrace_scope; ulimit -l 64; "
            "echo 8 > nr_hugepages; echo 3 > free_hugepages; echo 3 > resv_hugepages"
        )
        self.assert_has(host["hugepages"], usable="no", remedy="sysctl -w vm.nr_hugepages=520")
        self.assert_has(
            host["cross-process copy"], usable="no", remedy="sysctl -w kernel.yama.ptrace_scope=0"
        )
        self.assertIn("64K", host["locked memory"]["detail"])
        self.assert_has(host["udp"], usable="partly")
        self.assertIn("dpdk-devbind.py", host["ethdev"]["remedy"])
        for row in host.values():
            self.assertEqual(row["usable"] == "yes", row["remedy"] == "", row)

    def test_what_is_there_is_usable(self) -> None:
        host = self.info_on_staged_host("echo 8 > nr_hugepages; echo 3 > free_hugepages")
        self.assert_has(host["hugepages"], usable="yes", detail="3 of 8 pages of 2M are free")
        self.assertEqual({host[item]["usable"] for item in ("shm", "cross-process copy")}, {"yes"})
        self.assertLessEqual({"mlx5", "efa", "verbs", "NUMA"}, host.keys())

    def test_the_options_count(self) -> None:
        links = ["weft_shm0,cma=0", "weft_udp0,buffer=512M", "net_null0"]
        eal = [f"--vdev={device}" for device in links]
        port = "--vdev=weft_ethdev0,ip=10.77.0.1/24,port="
        host = self.info(TESTPMD, *eal, port + "net_null0")
        self.assert_has(host["ethdev"], usable="yes")
        self.assert_has(host["cross-process copy"], usable="no", remedy="leave out cma=0")
        self.assertIn("net.core.rmem_max=536870912", host["socket buffers"]["remedy"])

        table = self.execute(TESTPMD, *eal, port + 'a"\n', "--", "--info")
        self.assert_succeeded(table)
        lack = r"""ethdev +no +there is no DPDK port 'a"\\x0a'\n"""
        self.assertRegex(table.stdout, lack + " +to fix it: choose from net_null0")


STUCK_JOB = """
import time
from mpi4py import MPI
world = MPI.COMM_WORLD
if world.rank == 0:
    print(flush=True)
    world.Ssend(bytes(1234), dest=1, tag=0x77)
time.sleep(600)
"""


class Mpi(TelemetryTest):
    def test_each_rank_of_a_stuck_job_says_what_it_waits_for(self) -> None:
        directory = self.scratch_directory()
        env = os.environ | {
            "FI_PROVIDER_PATH": str(BUILD),
            "FI_PROVIDER": "weft",
            "FI_WEFT_IFACE": "lo",
            "FI_WEFT_ARGS": "--telemetry",
            "RUNTIME_DIRECTORY": str(directory),
            "TMPDIR": str(directory),
        }
        options = f"-np 2 --allow-run-as-root --oversubscribe --bind-to none {OPEN_MPI}".split()
        job = self.start("mpirun.openmpi", *options, "/usr/bin/python3", "-c", STUCK_JOB, env=env)
        self.addCleanup(MpiTest.end_job, job)
        self.assertEqual(read_line(job.stdout), "\n")
        sender, idler = (Reader(self, directory, f"rank{rank}") for rank in (0, 1))

        message = idler.await_row("waits,what=unexpected messages,bytes=1234")
        self.assertEqual(int(message["tag"], 16) & 0xFFFF, 0x77)
        self.assert_has(idler.await_row("waits,what=worker"), state="background")
        addresses = [row["address"] for row in idler.rows("workers")]
        sender.await_row("waits,what=posted receives", lambda row: row["peer"] in addresses)
