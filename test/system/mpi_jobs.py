# SPDX-License-Identifier: BSD-3-Clause
"""Launching MPI jobs on Weft, on one host or on two."""

import os
import re
import shlex
import subprocess
from collections import Counter
from pathlib import Path

from harness import BUILD, UDP, Outcome, Process, SystemTest, Word
from namespaces import hosts_for

HERE = Path(__file__).parent
LINKS = {"shm": "", "udp": UDP}
IMPATIENT = "--vdev=weft_engine0,peer_timeout=2s"
MPIRUN = ("mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none")
COMPONENT_PATH = "OMPI_MCA_opal_mca_base_component_path"

# Ranks that wait for each other at every step crawl while other work has the cores.
JOB_PATIENCE_SECONDS = 300

# Debian's Python, which has its mpi4py. With `-m mpi4py` an exception ends the job.
MPI4PY_WINDOWS = ("/usr/bin/python3", "-m", "mpi4py", HERE / "mpi_windows.py")

LAMMPS = ("lmp", "-in", "/usr/share/lammps/examples/melt/in.melt", "-log", "none")
LAMMPS_RESULT = r"(?m)^ +250 +1.6645597 +-4.7774327 +0 +-2.2812174 +5.7526089 *$"


class MpiTest(SystemTest):
    """Jobs run on the Open MPI component, unless a subclass replaces these."""

    OPTIONS = "--mca pml weft"
    VARIABLES = {COMPONENT_PATH: f"{BUILD}/lib/ompi:SYSTEM_DEFAULT", "OMPI_MCA_pml_weft_stats": "1"}
    ARGS_VARIABLE = "OMPI_MCA_pml_weft_args"
    IFACE_VARIABLE = "OMPI_MCA_pml_weft_iface"
    ERROR_PREFIX = r"mca_pml_weft: rank \d+: "
    USES_WINDOWS = False  # Then a job passes only if Weft has carried RMA and atomics.

    def setUp(self) -> None:
        self.directory = self.scratch_directory()
        self.prefix: list[str] = []
        self.variables = self.VARIABLES | {self.IFACE_VARIABLE: "lo"}

    def start_job(self, *command: Word, arguments: str = "") -> Process:
        own = {self.ARGS_VARIABLE: arguments, "TMPDIR": str(self.directory)}
        env = os.environ | self.variables | own
        launcher = self.start(*self.prefix, *command, env=env, cwd=self.directory)
        self.addCleanup(self.end_job, launcher)
        return launcher

    def launch(self, *command: Word, arguments: str = "") -> Outcome:
        return self.start_job(*command, arguments=arguments).finish(JOB_PATIENCE_SECONDS)

    @staticmethod
    def end_job(launcher: subprocess.Popen[bytes]) -> None:
        """A launcher that is killed outright leaves its ranks behind."""
        launcher.terminate()
        launcher.wait(timeout=10)

    def mpirun(self, ranks: int, *program: Word, arguments: str = "") -> Outcome:
        """`program` may start with further options of mpirun. `arguments` are Weft's."""
        exported = "".join(f" -x {name}" for name in (*self.variables, self.ARGS_VARIABLE))
        options = (self.OPTIONS + exported).split()
        return self.launch(*MPIRUN, "-np", ranks, *options, *program, arguments=arguments)

    def mpirun_hiding_a_kill(self, program: Path, check: str, arguments: str = "") -> Outcome:
        """A shell hides one rank's death from the launcher, so only Weft can tell the other."""
        script = f"{shlex.quote(str(program))} {check}; [ $? = 137 ] && exec sleep 100; exit 1"
        return self.mpirun(2, "sh", "-c", script, arguments=arguments)

    def use_two_hosts(self) -> None:
        """For `across`. The launcher is on host a, and no option chooses a link."""
        self.network = hosts_for(self)
        self.prefix = self.network.a.command()
        del self.variables[self.IFACE_VARIABLE]
        # The launcher's own TCP is spared.
        self.network.drop("meta l4proto udp numgen random mod 100 < 1")

    def across(self, each: int, *program: Word, arguments: str = "", spare: int = 0) -> Outcome:
        """With so many ranks and `spare` slots on each host, and 1% loss between the hosts."""
        a, b = self.network.a, self.network.b
        agent = self.directory / "in-place-of-ssh"
        # From within host a, the user namespace has been entered already.
        enter = f"nsenter --target={b.pid} --net unshare --uts"
        agent.write_text(f'#!/bin/sh\nshift\nexec {enter} sh -c "hostname b; $*"\n')
        agent.chmod(0o755)
        slots = f"{a.ip}:{each + spare},{b.ip}:{each + spare}"
        hosts = ("--mca", "plm_rsh_agent", agent, "--host", slots, *(("--map-by", "node") if spare else ()))
        return self.mpirun(2 * each, *hosts, *program, arguments=arguments)

    def assert_carried(self, outcome: Outcome, ranks: int, *drivers: str) -> Counter[str]:
        """The job ended well, and those drivers alone joined its ranks. Returns their counts."""
        self.assertEqual(outcome.status, 0, outcome)
        lines = re.findall(r"(?m)^weft: (.*)$", outcome.stderr)
        used = {name for line in lines for name in re.findall(r"(\w+) sent=", line)}
        self.assertEqual(used - {"self"}, set(drivers), outcome.stderr)
        self.assertGreaterEqual(sum("sent=" in line for line in lines), ranks, outcome.stderr)
        counts: Counter[str] = Counter()
        for name, count in re.findall(r"(\w+)=(\d+)", " ".join(lines)):
            counts[name] += int(count)
        self.assertGreater(counts["received"], 0)
        return counts

    def assert_passed(self, outcome: Outcome, ranks: int, *drivers: str) -> None:
        counts = self.assert_carried(outcome, ranks, *drivers)
        self.assertEqual(outcome.stdout, "passed\n")
        self.assertNotIn("mca_pml_weft", outcome.stderr)
        if self.USES_WINDOWS:
            self.assertGreater(min(counts["rma"], counts["atomics"]), 0, outcome.stderr)

    def assert_pass_on_each_link(self, ranks: int, *program: Word) -> None:
        for driver, arguments in LINKS.items():
            with self.subTest(driver):
                self.assert_passed(self.mpirun(ranks, *program, arguments=arguments), ranks, driver)

    def assert_ended_with(self, outcome: Outcome, cause: str) -> None:
        self.assertNotEqual(outcome.status, 0)
        self.assertRegex(outcome.stderr, f"(?m)^{self.ERROR_PREFIX}.*{cause}")
        self.assertNotIn("signal 11", outcome.stderr)
        # Open MPI 4's launcher at times crashes while it logs an abort. No rank may.
        for crash in outcome.stderr.split("Signal: Segmentation fault")[1:]:
            self.assertIn("pmix_server_log_fn", crash)
