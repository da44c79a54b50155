# SPDX-License-Identifier: BSD-3-Clause
"""A short soak, and proof that each of its detectors can fail."""

import unittest

from harness import BUILD
from namespaces import hosts_for
from player import Finding
from soak import PROGRAM, Soak
from table import Settings

SABOTEUR = BUILD / "test/soak/libsaboteur.so"


class Soaking(unittest.TestCase):
    def test_a_few_storms_do_no_harm(self) -> None:
        settings = Settings(PROGRAM, seconds=0, seed=1, storm_seconds=2.5)
        summary = "\n".join(Soak(hosts_for(self), settings).run())
        for what in (
            *("kills", "stops", "errors", "cancels", "reads", "writes", "atomics"),
            *("shm sent_eager", "shm sent_segmented", "shm unexpected"),
            *("udp sent_segmented", "udp sent_granted", "udp retransmitted"),
        ):
            self.assertRegex(summary, rf"[1-9]\d* {what}")

    def test_each_fault_of_the_library_is_found(self) -> None:
        network = hosts_for(self)
        for sabotage, finding in {
            "byte": "seat 0 .*wrong byte",
            "double": "seat 0 .*doubled completion",
            "lose-data": "^lost completion: seat 0",
            "lose": "^hang or lost completion",
            "hang": "^hang or lost completion",
            "error": "error without a cause, from seat 0",
            "heap": "growth in seat 0 .*heap",
            "memory": "growth in seat 0 .*private resident",
            "descriptor": "growth in seat 0 .*descriptors",
        }.items():
            settings = Settings(
                PROGRAM,
                seconds=60,
                seed=1,
                storm_seconds=0.2,
                with_faults=False,
                patience=3 if finding.startswith("^hang") else 60,
                environment={"LD_PRELOAD": str(SABOTEUR), "WEFT_SABOTAGE": sabotage},
            )
            with self.subTest(sabotage), self.assertRaisesRegex(Finding, finding):
                Soak(network, settings).run()
