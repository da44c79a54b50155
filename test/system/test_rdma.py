# SPDX-License-Identifier: BSD-3-Clause
"""Programs with no options, on two hosts that have modelled cards; and the mlx5 driver on Arm."""

import re

from harness import BUILD, ROOT, TESTPMD, Process, SystemTest
from namespaces import Host, hosts_for

MODEL = BUILD / "test" / "nic" / "libweft-nic.so"
LOG_LINE = re.compile(r"(?!weft-testpmd: ).")


class Choice(SystemTest):
    def setUp(self) -> None:
        self.network = hosts_for(self)

    def start_on(self, host: Host, cards: str, options: str) -> Process:
        model = [f"LD_PRELOAD={MODEL}", f"WEFT_NIC={cards}", f"WEFT_NIC_FABRIC={self.fabric}"]
        program = [TESTPMD, "--log-level=weft.worker:debug", "--", *options.split()]
        return self.start(*host.command("env", *(model if cards else []), *program))

    def run_between(
        self, listeners_cards: str, callers_cards: str, load: str = "--size 1M --count 20"
    ) -> tuple[str, str]:
        """Returns the driver that carried the run, and what the caller logged."""
        self.fabric = self.scratch_directory()
        address = f"{self.network.b.ip}:7400"
        listener = self.start_on(self.network.b, listeners_cards, f"--listen {address}")
        listener.listening_address(after=LOG_LINE)
        run = f"--connect {address} --mode stream {load} --verify --json"
        outcome = self.start_on(self.network.a, callers_cards, run).finish()
        self.assertEqual((outcome.status, listener.finish().status), (0, 0), outcome)
        (record,) = outcome.records()
        self.assertEqual(record["errors"], 0)
        return record["driver"], outcome.stderr

    def test_the_best_card_is_taken(self):
        for cards, expected in {"mlx5_0,efa_0": "mlx5", "efa_0": "efa"}.items():
            self.assertEqual(self.run_between(cards, cards)[0], expected)

    def test_accesses_are_verified_although_frames_overtake_the_card(self):
        for op in ("write", "read"):
            load = f"--op {op} --size 1K --count 2000"
            self.assertEqual(self.run_between("mlx5_0", "mlx5_0", load)[0], "mlx5")

    def test_a_card_that_cannot_be_used_is_passed_over_and_the_log_says_why(self):
        driver, log = self.run_between("efa_0", "mlx5_0,port_up=0,efa_0")
        self.assertEqual(driver, "efa")
        self.assertRegex(log, "reached over efa; .*mlx5: port 1 of 'mlx5_0' is down")

    def test_info_says_which_drivers_the_cards_serve_and_why_not(self):
        self.fabric = self.scratch_directory()

        def info(cards: str) -> dict[str, str]:
            outcome = self.start_on(self.network.a, cards, "--info --json").finish()
            return {row["item"]: " ".join(row.values()) for row in outcome.records()}

        host = info("efa_0,mlx5_0,port_up=0")
        self.assertIn("yes port 1 of 'efa_0'", host["efa"])
        self.assertRegex(host["mlx5"], "no port 1 of 'mlx5_0' is down .* bring its link up")
        self.assertRegex(info("mlx5_0,locked_limit=4096")["mlx5"], "no .* memory can be locked")

    def test_udp_serves_a_peer_that_has_no_card(self):
        driver, log = self.run_between("", "mlx5_0")
        self.assertEqual(driver, "udp")
        self.assertIn("reached over udp; mlx5: the peer has no RDMA link", log)
        self.assertEqual(self.run_between("mlx5_0", "")[0], "udp")


class Build(SystemTest):
    def test_the_mlx5_driver_compiles_for_arm_with_its_barriers(self):
        unit = self.scratch_directory() / "mlx5.cpp"
        sources = sorted((ROOT / "drivers" / "mlx5").glob("*.cpp"))
        unit.write_text("".join(f'#include "{source}"\n' for source in sources))
        # rdma-core's headers are the same for every machine.
        paths = [f"-I{ROOT / 'lib'}", f"-I{ROOT / 'drivers'}", "-idirafter", "/usr/include"]
        options = "-std=c++20 -O2 -Wall -Wextra -Wconversion -Werror -S -o -".split()
        outcome = self.execute("aarch64-linux-gnu-g++", *options, *paths, unit)
        self.assert_succeeded(outcome)
        barriers = set(re.findall(r"d[ms]b \w+", outcome.stdout))
        self.assertEqual(barriers, {"dmb oshst", "dmb oshld", "dsb st"})

    def test_the_drivers_need_not_be_built(self):
        build = self.scratch_directory()
        options = ("-Drdma=disabled", "-Dwerror=true", "-Dunity=off")
        outcome = self.execute("meson", "setup", build, ROOT, *options)
        self.assertEqual(outcome.status, 0, outcome)
        sources = re.findall(r"drivers/(\w+)/\w+\.cpp", (build / "build.ninja").read_text())
        self.assertEqual(set(sources), {"shm", "udp", "tcp", "ethdev"})
