# SPDX-License-Identifier: BSD-3-Clause
"""libfabric's own programs on the provider."""

import os
from pathlib import Path

from harness import BUILD, SystemTest, wait_until
from namespaces import hosts_for

CONTROL_PORT = 47592


class Pingpong(SystemTest):
    """In namespaces, because fi_pingpong listens on every interface."""

    def run_each_type(self, between_hosts: bool) -> None:
        network = hosts_for(self)
        first, second = network.a, network.b
        for kind in ("rdm", "msg", "dgram"):
            with self.subTest(kind=kind):
                words = ["fi_pingpong", "-p", "weft", "-e", kind, "-c", "-I", "10"]
                variables = os.environ | {"FI_PROVIDER_PATH": str(BUILD), "FI_WEFT_STATS": "1"}
                server = self.start(*first.command(*words), env=variables)
                self.await_listener(server.pid)
                client = (second if between_hosts else first).command(*words, first.ip)
                outcomes = self.execute(*client, env=variables), server.finish()
                for outcome in outcomes:
                    self.assertEqual(outcome.status, 0, outcome)
                    self.assertRegex(outcome.stdout, r"(?m)^1k +10 +=10 ")
                    if kind != "dgram":
                        self.assertRegex(outcome.stdout, r"(?m)^1m +10 +=10 ")
                        self.assertIn("udp" if between_hosts else "shm", outcome.stderr)

    def await_listener(self, pid: int) -> None:
        sockets, listening = Path(f"/proc/{pid}/net/tcp"), f":{CONTROL_PORT:X} 00000000:0000 0A"
        wait_until(lambda: listening in sockets.read_text(), "fi_pingpong does not listen")

    def test_each_endpoint_type_on_one_host(self) -> None:
        self.run_each_type(between_hosts=False)

    def test_each_endpoint_type_between_two_hosts(self) -> None:
        self.run_each_type(between_hosts=True)
