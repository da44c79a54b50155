# SPDX-License-Identifier: BSD-3-Clause
"""MPI programs on the Open MPI component."""

import re
from pathlib import Path

from mpi_jobs import LAMMPS, LAMMPS_RESULT, LINKS, MpiTest


class Applications(MpiTest):
    def test_hpc_challenge(self) -> None:
        example = Path("/usr/share/doc/hpcc/examples/_hpccinf.txt").read_text()
        one_row = re.sub(r"(?m)^2( +Ps)", r"1\1", example)
        (self.directory / "hpccinf.txt").write_text(one_row)
        results = self.directory / "hpccoutf.txt"
        for driver, arguments in LINKS.items():
            with self.subTest(driver):
                results.unlink(missing_ok=True)
                self.assert_carried(self.mpirun(2, "hpcc", arguments=arguments), 2, driver)
                for result in ("Success=1", "MPIRandomAccess_Errors=0", "PTRANS_residual=0"):
                    self.assertIn(result, results.read_text().splitlines())

    def test_lammps(self) -> None:
        for driver, arguments in LINKS.items():
            for ranks in (2, 4):
                with self.subTest(driver, ranks=ranks):
                    outcome = self.mpirun(ranks, *LAMMPS, arguments=arguments)
                    self.assert_carried(outcome, ranks, driver)
                    self.assertRegex(outcome.stdout, LAMMPS_RESULT)

    def test_netpipe(self) -> None:
        for driver, arguments in LINKS.items():
            with self.subTest(driver):
                outcome = self.mpirun(
                    2, "NPopenmpi", "-i", "-u", 4194304, "-o", "np.out", arguments=arguments
                )
                self.assert_carried(outcome, 2, driver)
                self.assertEqual(
                    (outcome.stdout + outcome.stderr).count("Integrity check passed"), 40
                )


class TwoHosts(MpiTest):
    def setUp(self) -> None:
        super().setUp()
        self.use_two_hosts()

    def test_lammps_at_one_percent_loss(self) -> None:
        outcome = self.across(2, *LAMMPS)
        self.assert_carried(outcome, 4, "shm", "udp")
        self.assertRegex(outcome.stdout, LAMMPS_RESULT)
        self.assertGreater(self.network.dropped(), 0)

    def test_lammps_where_only_tcp_passes(self) -> None:
        self.network.drop("meta l4proto udp")
        outcome = self.across(1, *LAMMPS)
        self.assertEqual(outcome.status, 0, outcome)
        self.assertRegex(outcome.stdout, LAMMPS_RESULT)
