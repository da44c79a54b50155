# SPDX-License-Identifier: BSD-3-Clause
"""MPI programs on the Open MPI component."""

import re
import shlex
import shutil
from pathlib import Path

from harness import BUILD, Outcome, wait_until
from mpi_jobs import COMPONENT_PATH, IMPATIENT, LAMMPS, LAMMPS_RESULT, LINKS, MPIRUN, MpiTest

MESSAGES = BUILD / "test/system/mpi-messages"
POINT_TO_POINT = """modes synchronous buffered wildcards probes cancel_receives cancel_sends freed
    unreceived datatypes self intercommunicator collectives waits truncation finalize""".split()


class Messages(MpiTest):
    def test_point_to_point(self) -> None:
        self.assert_pass_on_each_link(3, MESSAGES, *POINT_TO_POINT)

    def test_point_to_point_under_thread_multiple(self) -> None:
        self.assert_pass_on_each_link(2, MESSAGES, "threads", "freed_while_blocked", *POINT_TO_POINT)

    def test_callbacks_that_post(self) -> None:
        self.variables |= {
            "OMPI_MCA_coll_adapt_priority": "100",
            "OMPI_MCA_coll_adapt_bcast_segment_size": "1000",
        }
        self.assert_pass_on_each_link(3, MESSAGES, "collectives")

    def test_many_messages_many_communicators_and_over_two_gibibytes(self) -> None:
        self.assert_passed(self.mpirun(2, MESSAGES, "order", "limits", "huge"), 2, "shm")

    def test_spawned_jobs_share_the_key(self) -> None:
        self.assert_passed(self.mpirun(2, MESSAGES, "spawn"), 5, "shm")

    def test_a_worker_may_finalize_while_its_parent_listens(self) -> None:
        self.assert_pass_on_each_link(1, MESSAGES, "outlive")

    def test_a_new_rank_may_have_the_port_of_one_that_has_exited(self) -> None:
        self.assert_passed(self.mpirun(1, MESSAGES, "respawn"), 4, "shm")

    def test_ranks_wait_for_the_key_of_a_late_rank_0(self) -> None:
        # PMIx gives up on a value after 2 s.
        script = f"[ $PMIX_RANK != 0 ] || sleep 3; exec {shlex.quote(str(MESSAGES))} ring"
        self.assert_passed(self.mpirun(2, "sh", "-c", script), 2, "shm")

    def test_a_program_without_a_launcher(self) -> None:
        self.variables |= {"OMPI_MCA_pml": "weft", "OMPI_MCA_ess_singleton_isolated": "1"}
        self.assert_passed(self.launch(MESSAGES, "modes", "probes", "datatypes"), 1)


class Failures(MpiTest):
    def test_a_killed_rank_ends_the_job(self) -> None:
        outcome = self.mpirun_hiding_a_kill(MESSAGES, "killed")
        self.assert_ended_with(outcome, r"(receive from|connection to) \S+: ")
        self.assertEqual(outcome.stdout, "")

    def test_calls_return_errors_if_the_handler_says_so(self) -> None:
        for driver, arguments in LINKS.items():
            with self.subTest(driver):
                outcome = self.mpirun_hiding_a_kill(MESSAGES, "survive", arguments)
                self.assert_ended_with(outcome, r"(send to|receive from) \S+: ")
                self.assertEqual(outcome.stdout, "survived\n", outcome.stderr)
                self.assertEqual(outcome.stderr.count("mca_pml_weft"), 1, outcome.stderr)

    def test_a_spawned_rank_says_that_a_message_was_not_received(self) -> None:
        outcome = self.mpirun(1, MESSAGES, "ignore_worker", arguments="--vdev=weft_engine0,linger=50ms")
        self.assertEqual((outcome.status, outcome.stdout), (0, "passed\n"), outcome)
        self.assertRegex(outcome.stderr, f"(?m)^{self.ERROR_PREFIX}messages to .* may not have arrived")

    def test_a_bad_parameter_is_named(self) -> None:
        outcome = self.mpirun(2, MESSAGES, arguments="--vdev=weft_pigeon0")
        self.assert_ended_with(outcome, "pml_weft_args: .*weft_pigeon0")
        self.variables[self.IFACE_VARIABLE] = "pigeon0"
        self.assert_ended_with(self.mpirun(2, MESSAGES), "pml_weft_iface: no interface")
        self.variables[self.IFACE_VARIABLE] = "lo,pigeon0"
        self.assert_ended_with(self.mpirun(1, MESSAGES), "pml_weft_iface: .*pigeon0.*commas")


class Selection(MpiTest):
    def test_other_jobs_neither_use_nor_load_weft(self) -> None:
        self.variables |= {"LD_DEBUG": "files", "LD_DEBUG_OUTPUT": str(self.directory / "loaded")}
        for choice in ((), ("--mca", "pml", "^cm,ucx")):
            outcome = self.launch(*MPIRUN, "-np", 2, *choice, MESSAGES, "ring")
            self.assertEqual((outcome.status, outcome.stdout), (0, "passed\n"))
        logs = "".join(log.read_text() for log in self.directory.glob("loaded.*"))
        loaded = set(re.findall(r"[\w-]*(?:weft|librte)[\w-]*\.so(?= \[0\];  generating)", logs))
        self.assertEqual(loaded, {"mca_pml_weft.so", "mca_osc_weft.so"})

    def test_ompi_info_lists_the_parameters(self) -> None:
        listed = self.launch("ompi_info", "--parsable", "--param", "pml", "weft").stdout
        names = set(re.findall(r"param:(pml_weft_\w+):help", listed))
        self.assertEqual(names, {"pml_weft_args", "pml_weft_iface", "pml_weft_stats"})

    def test_a_missing_module_is_named(self) -> None:
        shutil.copy(BUILD / "lib/ompi/mca_pml_weft.so", self.directory)
        self.variables[COMPONENT_PATH] = f"{self.directory}:SYSTEM_DEFAULT"
        outcome = self.mpirun(1, MESSAGES)
        self.assertNotEqual(outcome.status, 0)
        self.assertRegex(outcome.stderr, "(?m)^mca_pml_weft: .*libweft-ompi.so")


class TwoJobs(MpiTest):
    """They have separate launchers, and meet by MPI_Comm_accept and MPI_Comm_connect."""

    def setUp(self) -> None:
        super().setUp()
        self.uri = self.directory / "uri"
        server = self.start_job("ompi-server", "--no-daemonize", "--report-uri", self.uri)
        wait_until(lambda: self.uri.exists() and self.uri.read_text(), f"no answer: {server}")

    def meet(self) -> list[Outcome]:
        options = ("-np", 1, *self.OPTIONS.split(), "--ompi-server", f"file:{self.uri}", MESSAGES)
        jobs = [self.start_job(*MPIRUN, *options, side) for side in ("accept_job", "connect_job")]
        return [job.finish() for job in jobs]

    def test_each_job_has_its_own_key(self) -> None:
        # The first to find out may be gone before the other tries.
        outcomes = self.meet()
        for outcome in outcomes:
            self.assert_ended_with(outcome, "")
        self.assertIn("the job keys differ", "".join(outcome.stderr for outcome in outcomes))

    def test_they_talk_if_they_are_given_one_key(self) -> None:
        self.variables["WEFT_JOB_KEY"] = "shared by two jobs"
        for outcome in self.meet():
            self.assert_passed(outcome, 1, "shm")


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

    def test_point_to_point_and_spawn(self) -> None:
        # The key comes by the launcher, and no key file is made.
        self.variables["XDG_CONFIG_HOME"] = str(self.directory / "absent")
        outcome = self.across(1, MESSAGES, "spawn", *POINT_TO_POINT, spare=2)
        self.assert_passed(outcome, 5, "shm", "udp")
        self.assertFalse((self.directory / "absent").exists())

    def test_a_computing_rank_is_not_taken_for_dead_and_delays_no_message(self) -> None:
        self.assert_passed(self.across(1, MESSAGES, "computing", arguments=IMPATIENT), 2, "udp")

    def test_a_rank_that_cannot_reach_another_says_why(self) -> None:
        self.network.drop("meta l4proto udp")
        only_udp = "--vdev=weft_udp0 --vdev=weft_engine0,connect_timeout=1s"
        self.assert_ended_with(self.across(1, MESSAGES, "ring", arguments=only_udp), "nothing answers")

    def test_a_job_runs_although_the_first_interfaces_are_the_wrong_ones(self) -> None:
        # Both hosts have the first, and the default route of each is on one that the other lacks.
        for host in (self.network.a, self.network.b):
            host.run(f"""
                for name in docker0 outside; do
                    ip link add $name up type veth peer name $name-end
                    ip link set $name-end up
                done
                ip address add 172.17.0.1/16 dev docker0
                ip address add 192.168.{host.number}.2/24 dev outside
                ip route add default via 192.168.{host.number}.1""")
        self.variables["OMPI_MCA_oob_tcp_if_include"] = "eth0"
        self.assert_passed(self.across(1, MESSAGES, "ring"), 2, "udp")

    def test_a_job_keeps_to_the_interfaces_that_it_names_and_needs_only_one(self) -> None:
        for link in (1, 2):
            self.network.add_link(link)
        self.network.cut(1)
        self.network.drop(f"oifname {self.network.b.switch_port} meta l4proto udp")
        self.variables |= {self.IFACE_VARIABLE: "eth1,eth2", "OMPI_MCA_oob_tcp_if_include": "eth0"}
        self.assert_passed(self.across(1, MESSAGES, "ring"), 2, "udp")
        self.assertEqual(self.network.dropped(), 0)

    def test_a_rank_that_publishes_loopback_is_named(self) -> None:
        self.variables[self.IFACE_VARIABLE] = "lo"
        self.assert_ended_with(self.across(1, MESSAGES, "ring"), "loopback address on another host")
