# SPDX-License-Identifier: BSD-3-Clause
"""weft-testpmd among other processes: cores, users, neighbours and deaths."""

import os
import select
import shutil
import signal
import subprocess
from pathlib import Path

from harness import BUILD, PATIENCE_SECONDS, TESTPMD, Process, SystemTest, read_line

QUICK = "--mode stream --size 100K --count 20 --verify --json"
# A sweep's first line shows that the two sides are at work, and seconds of it are still to come.
LONG = "--mode pingpong --json"
ALLOWED = sorted(os.sched_getaffinity(0))
NOBODY = 65534


def child_of(parent: Process) -> int:
    for status in Path("/proc").glob("[0-9]*/status"):
        try:
            if f"\nPPid:\t{parent.pid}\n" in status.read_text(errors="replace"):
                return int(status.parent.name)
        except OSError:
            continue  # It has exited since the listing.
    raise AssertionError("it has no child")


class Processes(SystemTest):
    def start_at_work(self, options: str, *eal: str) -> Process:
        process = self.start_testpmd(options, *eal)
        self.assertIn('"errors": 0', read_line(process.stdout))
        return process

    def test_a_pair_takes_two_cores(self) -> None:
        if len(ALLOWED) < 2:
            self.skipTest("only one core is allowed")
        for eal in ([], [f"--lcores=0@{ALLOWED[-1]}"]):
            with self.subTest(eal):
                parent = self.start_at_work(f"{LONG} --pair", *eal)
                (first,), (second,) = map(os.sched_getaffinity, (parent.pid, child_of(parent)))
                parent.kill()
                self.assertNotEqual(first, second)
                self.assertIn(first, ALLOWED[-1:] if eal else ALLOWED)

    def test_a_pair_shares_one_core_if_it_must(self) -> None:
        for mode in ("pingpong", "stream"):
            with self.subTest(mode):
                options = f"{QUICK} --pair --mode {mode}".split()
                self.assert_measured(self.execute("taskset", "-c", ALLOWED[-1], TESTPMD, *options))

    def test_two_runs_at_once(self) -> None:
        first = self.start_at_work(f"{LONG} --count 30 --verify --pair")
        first.send_signal(signal.SIGSTOP)  # So it certainly is in mid-run.
        others = [self.start_testpmd(f"{QUICK} --pair") for _ in range(2)]
        for other in others:
            self.assert_measured(other.finish())
        first.send_signal(signal.SIGCONT)
        self.assert_succeeded(first.finish())

    def test_the_child_dies_with_its_parent(self) -> None:
        parent = self.start_at_work(f"{LONG} --pair")
        child = os.pidfd_open(child_of(parent))
        self.addCleanup(os.close, child)
        signal.pidfd_send_signal(child, signal.SIGSTOP)  # So it cannot notice by itself.
        parent.kill()
        self.assertTrue(select.select([child], [], [], PATIENCE_SECONDS)[0])

    def test_a_killed_child_ends_the_parent(self) -> None:
        parent = self.start_at_work(f"{LONG} --pair")
        os.kill(child_of(parent), signal.SIGKILL)
        self.assert_failed(parent.finish(), "127.0.0.1:", "killed by signal 9")

    def test_a_second_connector_is_told_that_the_listener_is_busy(self) -> None:
        _, address = self.start_listener()
        first = self.start_testpmd(f"-i --connect {address}", stdin=subprocess.PIPE)
        assert first.stdin
        first.stdin.write(b"show config\n")
        read_line(first.stdout)
        second = self.start_testpmd(f"{QUICK} --connect {address}")
        self.assert_refused(second.finish(), "serves another run")

    def test_a_killed_side_ends_the_other(self) -> None:
        for mode in ("pingpong", "stream"):
            for victim in ("listener", "connector"):
                with self.subTest(mode, victim=victim):
                    listener, address = self.start_listener()
                    connector = self.start_at_work(f"{LONG} --mode {mode} --connect {address}")
                    sides = {"listener": listener, "connector": connector}
                    sides.pop(victim).kill()
                    (survivor,) = sides.values()
                    self.assert_failed(survivor.finish(), "127.0.0.1:")

    def test_a_run_after_a_kill_starts_clean_on_the_same_port(self) -> None:
        listener, address = self.start_listener()
        for process in (self.start_at_work(f"{LONG} --connect {address}"), listener):
            process.kill()
            process.wait()
        successor = self.start_testpmd(f"--listen {address}")
        self.assertEqual(successor.listening_address(), address)
        self.assert_measured(self.start_testpmd(f"{QUICK} --connect {address}").finish())
        self.assert_succeeded(successor.finish())

    def test_a_user_other_than_root(self) -> None:
        if os.geteuid() != 0:
            self.skipTest("every other test has run as such a user")
        # That user may have no way into the build tree.
        home = self.scratch_directory()
        home.chmod(0o755)
        for path in (TESTPMD, *BUILD.glob("libweft.so.?")):
            Path(shutil.copy(path, home)).chmod(0o755)
        outcome = self.execute(
            home / TESTPMD.name,
            *f"{QUICK} --pair".split(),
            env={"LD_LIBRARY_PATH": str(home)},
            cwd=home,
            user=NOBODY,
            group=NOBODY,
            extra_groups=[],
        )
        self.assert_measured(outcome)
