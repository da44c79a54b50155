# SPDX-License-Identifier: BSD-3-Clause
"""Weft as a guest in a process: its limits, its streams, its children, and valgrind."""

import os
import resource
import shutil

from harness import BUILD, IMPATIENT, UDP, Outcome, SystemTest, floating_lcores

GUEST = BUILD / "test/system/guest"
KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30


class Limits(SystemTest):
    def run_under(self, limit, value, *words, **options) -> Outcome:
        return self.execute(
            *words, preexec_fn=lambda: resource.setrlimit(limit, (value, value)), **options
        )

    def sweep(self, limit, name, values, program=GUEST, **options):
        """It runs under the last value. Under the others it runs, or names the limit."""
        for eal, tried in (([], values), ([floating_lcores(3)], [*values[:4], values[-1]])):
            for value in tried:
                with self.subTest(name, value=value, eal=eal):
                    words = (program, *eal, f"{IMPATIENT},peer_timeout=2s", "--", "runs")
                    outcome = self.run_under(limit, value, *words, **options)
                    if outcome.status != 0 or value == values[0]:
                        self.assertEqual(outcome.status, 1, outcome)
                        self.assertIn(name, outcome.stderr.splitlines()[-1])
                        self.assertNotIn("options", outcome.stderr)
                    if value == values[-1]:
                        self.assert_succeeded(outcome)

    def test_address_space(self):
        values = [size * MIB for size in (40, 80, 120, 160, 200, 240, 400, 1024)]
        self.sweep(resource.RLIMIT_AS, "ulimit -v", values)

    def test_the_program_keeps_its_allowance(self):
        self.assert_succeeded(self.run_under(resource.RLIMIT_AS, 20 * GIB, GUEST, "--", "allowance"))

    def test_data(self):
        values = [size * MIB for size in (8, 24, 48, 64, 80, 100, 256)]
        self.sweep(resource.RLIMIT_DATA, "ulimit -d", values)

    def test_file_size(self):
        self.sweep(resource.RLIMIT_FSIZE, "ulimit -f", [0, 4 * KIB, 300 * KIB, MIB, 8 * MIB])
        outcome = self.run_under(resource.RLIMIT_FSIZE, 8 * MIB, GUEST, "-m64", "--", "runs")
        self.assertEqual(outcome.status, 0, outcome)

    def test_descriptors(self):
        self.sweep(resource.RLIMIT_NOFILE, "ulimit -n", [5, 8, 15, 20, *range(24, 40), 64])

    def test_stack(self):
        self.sweep(resource.RLIMIT_STACK, "ulimit -s", [64 * KIB, 128 * KIB, 256 * KIB, GIB])

    def test_threads(self):
        if os.geteuid() != 0:
            self.skipTest("the limit counts all of a user's threads, so it takes root to be a new one")
        folder = self.scratch_directory()
        folder.chmod(0o755)
        shutil.copy(GUEST, folder)
        shutil.copy(BUILD / "libweft.so.0", folder)
        user = 2_000_000 + os.getpid()
        os.chown(folder, user, -1)
        variables = {"LD_LIBRARY_PATH": folder, "XDG_RUNTIME_DIR": folder}
        options = {"user": user, "env": variables, "cwd": folder}
        self.sweep(resource.RLIMIT_NPROC, "ulimit -u", [1, 2, 3, 4, 16], folder / "guest", **options)

    def test_limits_that_it_does_not_need(self):
        for limit in (resource.RLIMIT_MEMLOCK, resource.RLIMIT_SIGPENDING, resource.RLIMIT_MSGQUEUE):
            self.assert_succeeded(self.run_under(limit, 0, GUEST, "--", "runs"))


class Process(SystemTest):
    EAL_OPTIONS = ([], ["--no-pci"], [floating_lcores(2), UDP])

    def test_closed_streams_stay_closed(self):
        for eal in self.EAL_OPTIONS:
            with self.subTest(eal):
                self.assert_succeeded(self.execute(GUEST, *eal, "--", "closed-streams"))

    def test_another_threads_output_and_files_are_left_alone(self):
        self.assert_succeeded(self.execute(GUEST, "--no-pci", "--", "other-thread"))

    def test_children_hold_no_descriptor_of_wefts_or_eals(self):
        for eal in self.EAL_OPTIONS:
            with self.subTest(eal):
                outcome = self.execute(GUEST, *eal, "--", "children")
                self.assert_succeeded(outcome)
                # The last is the one that ls reads.
                self.assertEqual(outcome.stdout.split(), ["0", "1", "2", "3"])

    def test_valgrind_reports_nothing(self):
        # With relay=0 the sender writes into the receiver's buffer, where valgrind cannot see it.
        command = (GUEST, "--vdev=weft_shm0,relay=0", "--", "fresh-buffers")
        self.assert_succeeded(self.execute("valgrind", "-q", "--error-exitcode=3", *command))
