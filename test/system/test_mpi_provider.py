# SPDX-License-Identifier: BSD-3-Clause
"""Unmodified MPI programs on the libfabric provider."""

import os
from pathlib import Path

from harness import BUILD, ROOT, Outcome, Word
from mpi_jobs import HERE, IMPATIENT, LAMMPS, LINKS, MPI4PY_WINDOWS, MpiTest

MPICH = ROOT / "build-mpich"

# The options of doc/libfabric.md.
OPEN_MPI = "--mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include weft"
WINDOWS = (
    "--mca btl self,ofi --mca btl_ofi_provider_include weft --mca osc rdma --mca osc_rdma_btls ofi"
)
ON_MPICH = {"MPIR_CVAR_CH4_NETMOD": "ofi", "MPIR_CVAR_NOLOCAL": "1"}


class ProviderTest(MpiTest):
    OPTIONS = f"{OPEN_MPI} {WINDOWS}"
    VARIABLES = {"FI_PROVIDER_PATH": str(BUILD), "FI_PROVIDER": "weft", "FI_WEFT_STATS": "1"}
    ARGS_VARIABLE = "FI_WEFT_ARGS"
    IFACE_VARIABLE = "FI_WEFT_IFACE"
    ERROR_PREFIX = "libweft-fi: error: "
    USES_WINDOWS = True

    def compile_checks(self, compiler: Word = "mpicc.openmpi", *options: str) -> Path:
        program = self.directory / "mpi_checks"
        command = (compiler, "-o", program, HERE / "mpi_checks.c", *options)
        self.assert_succeeded(self.execute(*command, env=os.environ | {"MPICH_CC": "gcc"}))
        return program

    def assert_threads_passed(self, outcome: Outcome) -> None:
        self.assert_carried(outcome, 2, "shm")
        self.assertEqual(outcome.stdout, "passed\n")


class OpenMpi(ProviderTest):
    def test_mpi4py_windows(self) -> None:
        self.assert_passed(self.mpirun(3, *MPI4PY_WINDOWS), 3, "shm")

    def test_thread_multiple(self) -> None:
        self.assert_threads_passed(self.mpirun(2, self.compile_checks(), "threads"))

    def test_a_killed_rank_ends_the_job(self) -> None:
        outcome = self.mpirun_hiding_a_kill(self.compile_checks(), "killed")
        self.assert_ended_with(outcome, r"receive from \S+: ")

    def test_a_bad_variable_is_named(self) -> None:
        outcome = self.mpirun(2, *LAMMPS, arguments="--vdev=weft_pigeon0")
        self.assertNotEqual(outcome.status, 0)
        self.assertRegex(outcome.stderr, "FI_WEFT_ARGS.*weft_pigeon0")


class TwoHosts(ProviderTest):
    def setUp(self) -> None:
        super().setUp()
        self.use_two_hosts()

    def test_a_computing_rank_at_one_percent_loss(self) -> None:
        program = (self.compile_checks(), "messages", "computing", "done")
        self.variables["FI_WEFT_IFACE"] = "eth0"
        outcome = self.across(1, *program, arguments=IMPATIENT)
        self.assert_passed(outcome, 2, "udp")
        self.assertGreater(self.network.dropped(), 0)

    def test_a_rank_that_cannot_reach_another_says_why(self) -> None:
        program = (self.compile_checks(), "messages")
        self.network.drop("meta l4proto udp")
        only_udp = "--vdev=weft_udp0 --vdev=weft_engine0,connect_timeout=1s"
        outcome = self.across(1, *program, arguments=only_udp)
        self.assert_ended_with(outcome, "nothing answers")


class Mpich(ProviderTest):
    """conda-forge's, which brings libfabric 2.6."""

    def setUp(self) -> None:
        super().setUp()
        if not MPICH.exists():
            reason = "MPICH comes from conda-forge: install micromamba, and run buildtools/check"
            self.assertNotIn("WEFT_TEST_NEEDS_CONDA", os.environ, reason)
            self.skipTest(reason)

    def test_messages_windows_and_threads(self) -> None:
        self.variables |= ON_MPICH
        checks = self.compile_checks(MPICH / "bin/mpicc", f"-Wl,-rpath,{MPICH / 'lib'}")
        program = (checks, "messages", "windows")
        for driver, arguments in LINKS.items():
            with self.subTest(driver):
                outcome = self.launch(MPICH / "bin/mpiexec", "-n", 3, *program, arguments=arguments)
                self.assert_passed(outcome, 3, driver)
        threaded = self.launch(MPICH / "bin/mpiexec", "-n", 2, checks, "threads")
        self.assert_threads_passed(threaded)

    def test_the_provider_on_its_libfabric(self) -> None:
        env = os.environ | {"FI_PROVIDER_PATH": str(BUILD), "LD_LIBRARY_PATH": str(MPICH / "lib")}
        self.assertIn("libfabric: 2.6", self.execute("fi_info", "--version", env=env).stdout)
        outcome = self.execute(BUILD / "test/ofi/test-ofi", env=env)
        self.assertEqual(outcome.status, 0, outcome.stdout)
