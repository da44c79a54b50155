# SPDX-License-Identifier: BSD-3-Clause
"""Joining a job. Each test has network namespaces of its own, so one port serves all."""

import os
import resource
import subprocess
import sys
from pathlib import Path

from harness import BUILD, TESTPMD, Outcome, Process, SystemTest, Word, read_line, wait_until
from mpi_jobs import MpiTest
from namespaces import Host, hosts_for

MEMBER = BUILD / "test/system/job-member"
EXAMPLE = BUILD / "examples/weft-allreduce"
PORT = 29500
TALKATIVE = ("--log-level=weft.job:info", "--")
THREAD_FLAGS = 3 << 32

# Takes the TCP port as PyTorch's store does, and ends with an error if anyone connects.
STORE = f"""
import socket
server = socket.create_server(("", {PORT}))
print("ready", flush=True)
server.accept()
"""


class JobTest(SystemTest):
    def setUp(self) -> None:
        self.network = hosts_for(self)
        self.a, self.b = self.network.a, self.network.b
        self.master = "127.0.0.1"
        self.home = self.scratch_directory()

    def run_on(self, host: Host, *command: Word, **variables: Word) -> Process:
        env = {"PATH": os.environ["PATH"], "XDG_CONFIG_HOME": self.home} | variables
        env = {name: str(value) for name, value in env.items()}
        return self.start(*host.command(*command), env=env, stdin=subprocess.PIPE)

    def rank(self, rank: int, size: int, *command: Word, on: Host | None = None, **more: Word) -> Process:
        variables = {"RANK": rank, "WORLD_SIZE": size, "MASTER_ADDR": self.master, "MASTER_PORT": PORT}
        return self.run_on(on or self.a, *(command or (MEMBER,)), **(variables | more))

    def leader(self, size: int, *arguments: Word, **variables: Word) -> Process:
        """Rank 0, once it listens. It logs each rank that registers."""
        process = self.rank(0, size, MEMBER, *TALKATIVE, *arguments, on=self.a, **variables)
        self.await_line(process, "waiting for")
        return process

    def await_line(self, process: Process, words: str) -> None:
        while words not in (line := read_line(process.stderr)):
            self.assertTrue(line, f"it ended before it said '{words}'")

    def assert_joined(self, ranks: list[Process], *drivers: str) -> None:
        """`drivers` lead from each rank to the next."""
        for rank, process in enumerate(ranks):
            outcome = process.finish()
            driver = drivers[rank] if drivers else "shm" if len(ranks) > 1 else "self"
            self.assertEqual((outcome.status, outcome.stdout), (0, f"{rank} {len(ranks)} {driver}\n"), outcome)

    def assert_all_fail(self, ranks: list[Process], *words: str) -> None:
        for process in ranks:
            outcome = process.finish()
            last_line = "".join(outcome.stderr.splitlines(keepends=True)[-1:])
            self.assert_refused(Outcome(outcome.status, outcome.stdout, last_line), *words)


class OneHost(JobTest):
    def test_ranks_start_in_any_order_and_need_no_key_file(self) -> None:
        for order in ([0], [1, 0], [3, 6, 1, 5, 0, 2, 4]):
            ranks = {rank: self.rank(rank, len(order), XDG_CONFIG_HOME="/proc/none") for rank in order}
            self.assert_joined([ranks[rank] for rank in sorted(order)])

    def test_the_example_sums_over_a_job_from_a_shell(self) -> None:
        for rank, process in enumerate([self.rank(rank, 3, EXAMPLE) for rank in range(3)]):
            self.assertEqual(process.finish(), Outcome(0, f"rank {rank} of 3: the sum is 6\n", ""))

    def test_arguments_replace_the_variables_and_a_process_joins_again(self) -> None:
        arguments = ("master=localhost:7400", "member_count=3", "joins=4", f"flags={THREAD_FLAGS}")
        ranks = [self.rank(9, 1, MEMBER, f"rank={rank}", *arguments) for rank in range(3)]
        for rank, process in enumerate(ranks):
            self.assertEqual(process.finish(), Outcome(0, f"{rank} 3 shm\n" * 4, ""))

    def test_a_job_of_one_host_opens_no_network_port(self) -> None:
        torchrun: dict[str, Word] = {"LOCAL_WORLD_SIZE": 2, "MASTER_ADDR": "not-in-any-table"}
        for variables in ({}, torchrun):
            leader = self.leader(2, **variables)
            self.assertEqual(self.a.run("ss -Hltun"), "")
            self.assert_joined([leader, self.rank(1, 2, on=self.a, **variables)])

    def test_a_missing_rank_is_named_on_all_when_the_first_timeout_expires(self) -> None:
        ranks = [self.leader(5), self.rank(2, 5)]
        self.await_line(ranks[0], "rank 2 has registered")
        ranks.append(self.rank(4, 5, MEMBER, "timeout_ms=3000"))
        self.assert_all_fail(ranks, "peer unreachable: ranks 1, 3 of 5 did not join")

    def test_a_rank_that_stops_after_all_have_come_is_named(self) -> None:
        (log := self.home / "log").touch()
        self.rank(0, 2, "sh", "-c", f'exec "$0" "$@" 2>{log}', MEMBER, *TALKATIVE, f"freeze={log}")
        wait_until(lambda: "waiting for" in log.read_text(), "rank 0 does not listen")
        other = self.rank(1, 2, MEMBER, "--vdev=weft_engine0,connect_timeout=1s", "--", "timeout_ms=2000")
        self.assert_all_fail([other], "rank 1 cannot form the job's group while rank 0 is silent")

    def test_a_missing_rank_0_is_named(self) -> None:
        alone = self.rank(1, 2, MEMBER, "timeout_ms=300")
        self.assert_all_fail([alone], f"rank 0 did not answer at '127.0.0.1:{PORT}' within 300ms")

    def test_a_doubled_rank_is_named_on_all_and_also_to_a_late_one(self) -> None:
        for doubled in (0, 1):
            ranks = [self.rank(rank, 4) for rank in (0, 1, doubled)]
            if doubled == 0:
                ranks.append(self.rank(2, 4))
            else:
                self.assert_all_fail([ranks.pop(), ranks.pop()], "two processes have rank 1")
                ranks.append(self.rank(3, 4))
            self.assert_all_fail(ranks, f"the members disagree: two processes have rank {doubled}")

    def test_a_differing_size_is_named_on_all(self) -> None:
        ranks = [self.rank(0, 3), self.rank(1, 2), self.rank(2, 3)]
        self.assert_all_fail(ranks, "size is 3 on rank 0, but 2 on rank 1", "WORLD_SIZE")

    def test_jobs_of_different_names_take_turns_on_one_port(self) -> None:
        first = self.leader(2, "mark=1", WEFT_JOB_NAME="first")
        stray = self.rank(1, 2, MEMBER, "timeout_ms=2000", SLURM_JOB_ID=7)
        second = [self.rank(rank, 2, MEMBER, "mark=2", TORCHELASTIC_RUN_ID="second") for rank in (0, 1)]
        self.assert_all_fail([stray], "a job of another name is meeting", "WEFT_JOB_NAME")
        self.assert_joined([first, self.rank(1, 2, MEMBER, "mark=1", "name=first")])
        self.assert_joined(second)

    def test_a_missing_rank_0_is_named_after_another_job_has_left_the_port(self) -> None:
        other = self.leader(2, WEFT_JOB_NAME="other")
        waiting = self.rank(1, 2, MEMBER, *TALKATIVE, "timeout_ms=3000")
        self.await_line(waiting, "waiting for another job")
        other.kill()
        self.assert_all_fail([waiting], "rank 0 did not answer")

    def test_a_master_port_that_a_job_with_another_key_has_is_in_use(self) -> None:
        self.leader(2, WEFT_JOB_KEY="first")
        self.assert_all_fail([self.rank(0, 2, WEFT_JOB_KEY="second")], "address in use: rank 0 cannot listen")

    def test_a_rank_is_told_that_rank_0_lacks_descriptors(self) -> None:
        leader = self.leader(2)
        limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.prlimit(leader.pid, resource.RLIMIT_NOFILE, (len(os.listdir(f"/proc/{leader.pid}/fd")), limits[1]))
        self.assert_all_fail([self.rank(1, 2)], "rank 1 cannot join", "ulimit -n")
        resource.prlimit(leader.pid, resource.RLIMIT_NOFILE, limits)
        self.assert_joined([leader, self.rank(1, 2)])

    def test_the_program_can_stop_the_wait(self) -> None:
        for rank in (0, 1):
            self.assert_all_fail([self.rank(rank, 2, MEMBER, "patience=3")], "canceled: the program stopped")

    def test_bad_variables_and_arguments(self) -> None:
        variables: list[tuple[dict[str, Word], str]] = [
            ({"RANK": 2}, "RANK cannot be '2'; set it to this process's number below WORLD_SIZE, from 0 to 1"),
            ({"RANK": "-1"}, "RANK cannot be '-1'"),
            ({"RANK": ""}, "RANK is empty"),
            ({"WORLD_SIZE": "2\n"}, "WORLD_SIZE cannot be '2\\x0a'"),
            ({"WORLD_SIZE": 65537}, "from 1 to 65536"),
            ({"MASTER_PORT": 0}, "MASTER_PORT cannot be '0'"),
            ({"MASTER_ADDR": "10.0.0.1:29500"}, "give only the host there"),
            ({"MASTER_ADDR": "no-such-host"}, "cannot resolve the host name 'no-such-host'"),
        ]
        for given, words in variables:
            self.assert_all_fail([self.rank(0, 2, MEMBER, "timeout_ms=1", on=self.a, **given)], words)
        arguments = {
            "": "this process is in no job",
            "rank=1 member_count=2": "need `master`",
            "master=127.0.0.1:1 rank=2 member_count=2": "its ranks are 0 to 1",
            "master=127.0.0.1:1": "cannot have 0 processes",
            "master=127.0.0.1:1 member_count=65537": "cannot have 65537 processes; give a number from 1 to 65536",
            "master=127.0.0.1 member_count=2": "has no port",
            "master=127.0.0.1:0 member_count=2": "give a port from 1",
            f"flags={1 << 34}": "leave WEFT_DATAGRAM out",
        }
        for words_given, words in arguments.items():
            self.assert_all_fail([self.run_on(self.a, MEMBER, *words_given.split())], words)
        self.assert_all_fail([self.run_on(self.a, MEMBER, WORLD_SIZE=2)], "RANK is not set")
        self.assert_all_fail([self.run_on(self.a, MEMBER, SLURM_STEP_ID=0)], "give it --mpi=pmix")


class TwoHosts(JobTest):
    def setUp(self) -> None:
        super().setUp()
        self.master = self.a.ip

    def with_hosts_file(self, file: Path) -> tuple[Word, ...]:
        return ("unshare", "--mount", "sh", "-c", f'mount --bind {file} /etc/hosts && exec "$0" "$@"', MEMBER)

    def test_a_job_forms_at_a_name_through_loss_and_leaves_the_tcp_port_alone(self) -> None:
        store = self.run_on(self.a, sys.executable, "-c", STORE)
        read_line(store.stdout)
        self.network.lose(5)
        self.master = "first"
        # Debian gives a host's own name to a loopback address.
        (self.home / "a").write_text("127.0.1.1 first\n")
        (self.home / "b").write_text(f"{self.a.ip} first\n")
        on_a, on_b = (self.with_hosts_file(self.home / name) for name in "ab")
        late = [self.rank(1, 5, *on_a), *(self.rank(rank, 5, *on_b, on=self.b) for rank in (2, 3, 4))]
        # They have dialled for longer than a connection waits before it tries TCP.
        self.assert_all_fail([self.rank(1, 2, MEMBER, "timeout_ms=500", on=self.b, MASTER_ADDR=self.a.ip)])
        self.assert_joined([self.rank(0, 5, *on_a), *late], "shm", "udp", "shm", "shm", "udp")
        self.assertIsNone(store.poll())

    def test_the_tcp_port_stays_free_and_the_master_may_be_an_ipv6_address(self) -> None:
        self.master = self.a.ipv6
        leader = self.leader(2)
        self.assertEqual(self.a.run(f"ss -Hlt sport = {PORT}"), "")
        self.assert_joined([leader, self.rank(1, 2, on=self.b)], "udp", "udp")

    def test_ranks_meet_over_tcp_if_that_is_their_only_network_link(self) -> None:
        self.network.drop("meta l4proto udp")
        command = (MEMBER, "--vdev=weft_tcp0", "--")
        self.assert_joined([self.rank(0, 2, *command), self.rank(1, 2, *command, on=self.b)], "tcp", "tcp")

    def test_a_host_with_another_key_file_is_refused_and_told_what_to_copy(self) -> None:
        leader = self.leader(2)
        stranger = self.rank(1, 2, on=self.b, XDG_CONFIG_HOME=self.scratch_directory())
        self.assert_all_fail([stranger], "rank 1 cannot join", "job key differs; copy", "weft/job-key")
        self.assert_joined([leader, self.rank(1, 2, on=self.b)], "udp", "udp")

    def test_a_rank_that_restarts_before_the_job_is_complete_is_no_double(self) -> None:
        leader = self.leader(3)
        killed = self.rank(1, 3, on=self.b)
        self.await_line(leader, "rank 1 has registered")
        killed.kill()
        second = self.rank(1, 3, on=self.b)
        self.await_line(leader, "rank 1 has left")
        # Rank 0 restarts too.
        leader.kill()
        leader.wait()
        self.assert_joined([self.rank(0, 3), second, self.rank(2, 3)], "udp", "udp", "shm")

    def test_a_second_rank_0_on_another_host_is_named_on_both(self) -> None:
        self.assert_all_fail([self.rank(0, 2), self.rank(0, 2, on=self.b)], "two processes have rank 0")

    def test_two_ranks_that_cannot_reach_each_other_fail_all(self) -> None:
        # It must have no network link at all, since a connection that it opens serves both ways.
        hidden = self.rank(3, 4, MEMBER, "--vdev=weft_shm0", "--", "listen=127.0.0.1:0")
        ranks = [self.rank(0, 4), self.rank(1, 4), self.rank(2, 4, on=self.b), hidden]
        self.assert_all_fail(ranks, "rank", "cannot")

    def test_a_rank_on_loopback_learns_that_its_parent_has_given_up(self) -> None:
        command = (MEMBER, "--vdev=weft_engine0,connect_timeout=1s", "--")
        hidden = self.rank(2, 3, *command, "listen=127.0.0.1:0", on=self.b)
        ranks = [self.rank(0, 3, *command), self.rank(1, 3, *command)]
        self.assert_all_fail(ranks[:1], "rank 0 cannot reach rank 2", "is a loopback address")
        self.assert_all_fail([ranks[1], hidden], "cannot")

    def test_a_lost_last_packet_is_repaired_before_the_join_returns(self) -> None:
        # Every second data packet of rank 1's is lost, so each passes only when it is sent again.
        data_packet = f"oifname {self.a.switch_port} udp dport != {PORT} @th,64,8 0xe0"
        self.network.drop(f"{data_packet} numgen inc mod 2 == 0")
        ranks = [self.rank(rank, 2, MEMBER, "pause=1", on=host) for rank, host in enumerate([self.a, self.b])]
        for process in ranks:
            self.assertEqual(read_line(process.stdout), "joined\n")
        self.assertGreater(self.network.dropped(), 0)
        for process in ranks:
            assert process.stdin
            process.stdin.write(b"\n")
        self.assert_joined(ranks, "udp", "udp")

    def test_a_name_may_begin_to_resolve_late(self) -> None:
        self.master = "first"
        (file := self.home / "hosts").write_text("")
        patient = ("--vdev=weft_engine0,connect_timeout=60s", *TALKATIVE)
        early = self.rank(1, 2, *self.with_hosts_file(file), *patient, on=self.b)
        self.await_line(early, "waiting for the master's name")
        file.write_text(f"{self.a.ip} first\n")
        self.assert_joined([self.rank(0, 2, *self.with_hosts_file(file)), early], "udp", "udp")

    def test_a_master_port_that_another_program_has_is_refused(self) -> None:
        holder = f"import socket, time; s = socket.socket(type=2); s.bind(('', {PORT})); print(flush=True)"
        read_line(self.run_on(self.a, sys.executable, "-c", f"{holder}; time.sleep(999)").stdout)
        self.assert_all_fail([self.rank(0, 2)], "address in use: rank 0 cannot listen", "MASTER_PORT")

    def test_testpmd_runs_each_mode_of_several_processes(self) -> None:
        for mode in ("allreduce", "alltoall", "incast"):
            options = f"--mode {mode} --size 100K --count 3 --verify --json".split()
            hosts = enumerate([self.a, self.a, self.b])
            first, *others = (self.rank(rank, 3, TESTPMD, *options, on=host) for rank, host in hosts)
            record = self.assert_measured(first.finish())
            self.assertEqual((record["mode"], record["procs"], record["driver"]), (mode, 3, "udp"))
            for other in others:
                self.assertEqual(other.finish(), Outcome(0, "", ""))


class Pmix(MpiTest):
    OPTIONS = ""
    VARIABLES = {"XDG_CONFIG_HOME": "/proc/none"}

    def setUp(self) -> None:
        super().setUp()
        # PMIx 4.2 never frees some of its own settings, nor the value that it lends to a callback.
        self.ignore_leaks("libpmix.so")

    def assert_lines(self, outcome: Outcome, lines: list[str]) -> None:
        self.assertEqual(outcome.status, 0, outcome)
        self.assertCountEqual(outcome.stdout.splitlines(), lines)

    def test_the_example_sums_over_a_job_under_mpirun(self) -> None:
        self.assert_lines(self.mpirun(3, EXAMPLE), [f"rank {rank} of 3: the sum is 6" for rank in range(3)])

    def test_the_launcher_carries_the_key_between_hosts_that_have_no_key_file(self) -> None:
        self.use_two_hosts()
        self.assert_lines(self.across(2, MEMBER, "joins=2"), 2 * ["0 4 shm", "1 4 udp", "2 4 shm", "3 4 udp"])

    def test_a_rank_that_never_joins_is_named(self) -> None:
        outcome = self.mpirun(1, MEMBER, "timeout_ms=300", ":", "-np", 1, "sleep", 999)
        self.assertNotEqual(outcome.status, 0)
        self.assertIn("rank 1 of 2 did not join the job within 300ms", outcome.stderr)

    def test_a_rank_that_gave_up_joins_again_in_step_with_a_late_one(self) -> None:
        (errors := self.scratch_directory() / "errors").touch()
        early = f"exec {MEMBER} patience=5 retries=1 2>{errors}"
        late = f"until grep -q 'the program stopped' {errors}; do sleep 0.01; done; exec {MEMBER}"
        outcome = self.mpirun(1, "sh", "-c", early, ":", "-np", 1, "sh", "-c", late)
        self.assert_lines(outcome, ["0 2 shm", "1 2 shm"])

    def test_testpmd_runs_across_hosts(self) -> None:
        self.use_two_hosts()
        outcome = self.across(1, TESTPMD, *"--mode allreduce --size 1M --count 3 --verify --json".split())
        (record,) = outcome.records()
        self.assertEqual((outcome.status, record["procs"], record["driver"], record["errors"]), (0, 2, "udp", 0))


class Large(JobTest):
    SIZE = 256

    def setUp(self) -> None:
        super().setUp()
        # The test has pipes to each rank.
        limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (limits[1], limits[1]))

    def test_256_local_ranks_join(self) -> None:
        self.assert_joined([self.rank(rank, self.SIZE) for rank in range(self.SIZE)])

    def test_rank_0_does_not_send_every_rank_all_addresses(self) -> None:
        self.master = self.a.ip
        # The number of short packets depends on how long the ranks wait for each other.
        self.network.switch.run(f"""nft 'table bridge long {{ chain forward {{
            type filter hook forward priority 0; ip saddr {self.a.ip} meta length > 1000 counter; }}; }}'""")
        ranks = [self.rank(rank, self.SIZE, on=self.b if rank else self.a) for rank in range(self.SIZE)]
        self.assert_joined(ranks, "udp", *["shm"] * (self.SIZE - 2), "udp")
        words = self.network.switch.run("nft list table bridge long").split()
        all_addresses = self.SIZE * 64
        self.assertIn(int(words[words.index("bytes") + 1]), range(all_addresses, self.SIZE * all_addresses // 2))
