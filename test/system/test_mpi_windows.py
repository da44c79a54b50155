# SPDX-License-Identifier: BSD-3-Clause
"""MPI windows on the Open MPI component. The checks are in mpi_windows.c."""

from harness import BUILD
from mpi_jobs import LINKS, MPI4PY_WINDOWS, MpiTest

PROGRAM = BUILD / "test" / "system" / "mpi-windows"
CHECKS = (
    "fences post_and_start locks datatypes requests atomicity misuse computing units attachments"
).split()


class Windows(MpiTest):
    # Or Open MPI's own component would take the windows that are allocated on one host.
    OPTIONS = "--mca pml weft --mca osc weft"
    USES_WINDOWS = True

    def test_accesses_and_epochs(self) -> None:
        self.assert_pass_on_each_link(3, PROGRAM, *CHECKS)

    def test_threads_and_every_operator(self) -> None:
        self.assert_pass_on_each_link(2, PROGRAM, "threads", "atomicity", "operators")

    def test_polling_advances_collectives_and_packed_copies_are_bounded(self) -> None:
        self.assert_passed(self.mpirun(2, PROGRAM, "packed_copies", "polling", "locks"), 2, "shm")

    def test_windows_of_every_kind_need_no_option(self) -> None:
        self.OPTIONS = MpiTest.OPTIONS
        self.assert_passed(self.mpirun(3, PROGRAM, "fences", "locks", "shared"), 3, "shm")

    def test_two_hosts_at_one_percent_loss(self) -> None:
        self.use_two_hosts()
        self.OPTIONS = MpiTest.OPTIONS
        self.assert_passed(self.across(2, PROGRAM, *CHECKS, "shared"), 4, "shm", "udp")
        self.assertGreater(self.network.dropped(), 0)

    def test_windows_outgrow_the_shared_pool_and_the_region_table(self) -> None:
        small_pool = "--vdev=weft_engine0,pool=1M"
        outcome = self.mpirun(2, PROGRAM, "fences", "locks", "many", arguments=small_pool)
        self.assert_passed(outcome, 2, "shm")

    def test_a_local_peer_uses_an_allocated_window_while_its_owner_is_stopped(self) -> None:
        self.assert_passed(self.mpirun(2, PROGRAM, "stopped"), 2, "shm")

    def test_mpi4py(self) -> None:
        self.assert_passed(self.mpirun(3, *MPI4PY_WINDOWS), 3, "shm")

    def test_calls_that_need_a_killed_rank_fail(self) -> None:
        for driver, arguments in LINKS.items():
            with self.subTest(driver):
                outcome = self.mpirun_hiding_a_kill(PROGRAM, "killed", arguments)
                self.assertEqual(outcome.stdout, "passed\n", outcome)
                self.assertIn("mca_pml_weft: rank 0: ", outcome.stderr)

    def test_a_job_on_another_pml_keeps_its_own_windows(self) -> None:
        self.OPTIONS = "--mca pml ob1 --mca btl self,vader --mca osc_base_verbose 10"
        outcome = self.mpirun(2, PROGRAM, "fences")
        self.assertEqual((outcome.status, outcome.stdout), (0, "passed\n"), outcome)
        self.assertIn("found loaded component weft", outcome.stderr)
