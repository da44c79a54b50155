# SPDX-License-Identifier: BSD-3-Clause
"""Real processes in two pods that share a folder, over the shm driver."""

import os
import socket
from pathlib import Path
from typing import Any

from harness import IMPATIENT, TESTPMD, UDP, Process, SystemTest, Word, read_line, wait_until
from namespaces import Host, hosts_for

QUICK = "--mode pingpong --size 20K --count 20"
ENDLESS = "--mode stream --size 1M --stats-period 0.01"
NOBODY = ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups")


def with_key(key: str) -> dict[str, str]:
    return {**os.environ, "WEFT_JOB_KEY": key}


class Pods(SystemTest):
    """Pod b listens, and pod a connects."""

    def setUp(self) -> None:
        network = hosts_for(self)
        self.a, self.b = network.a, network.b
        self.volume = self.scratch_directory()

    def start_in(self, host: Host, options: str, *eal: str, **settings: Any) -> Process:
        """With PID and mount namespaces of its own, and the volume at a path of its own."""
        mounted = self.scratch_directory()
        command: list[Word] = ["unshare", "--pid", "--mount-proc", "--kill-child", "sh", "-c"]
        command += [f'mount --bind {self.volume} {mounted} && exec "$@"', "sh"]
        command += [*settings.pop("user", ()), TESTPMD, f"--vdev=weft_shm0,dir={mounted}", *eal]
        return self.start(*host.command(*command, "--", *options.split()), **settings)

    def listen(self, *eal: str, ip: str = "0.0.0.0", **settings: Any) -> Process:
        listener = self.start_in(self.b, f"--listen {ip}:7400", *eal, **settings)
        listener.listening_address()
        return listener

    def connect(self, options: str, *eal: str, ip: str = "", **settings: Any) -> Process:
        options = f"--connect {ip or self.b.ip}:7400 --verify --json {options}"
        return self.start_in(self.a, options, *eal, **settings)

    def assert_passes(self, listener: Process, connector: Process, driver: str = "shm") -> None:
        self.assertEqual(self.assert_measured(connector.finish())["driver"], driver)
        self.assert_succeeded(listener.finish())

    def files(self) -> set[str]:
        return set(os.listdir(self.volume))

    def kill(self, pod: Process) -> None:
        pod.kill()
        pod.finish()  # Its pipes close once the process inside has gone too.


class Transfers(Pods):
    def test_each_protocol_passes_and_leaves_no_file(self) -> None:
        for options in (
            "--mode stream --size 100 --burst 32 --count 2K",
            "--mode stream --size 3M --count 4",
            "--mode stream --size 3M --count 4 --pool",
            "--mode stream --size 1M --count 4 --op read",
        ):
            with self.subTest(options):
                self.assert_passes(self.listen(UDP), self.connect(options, UDP))
                self.assertEqual(self.files(), set())

    def test_any_ip_of_the_listener_will_do(self) -> None:
        self.b.run("ip address add 10.77.0.22/24 dev eth0")
        has_ipv6 = self.b.ipv6 in self.b.run("ip address")
        for ip in ["10.77.0.22"] + [f"[{self.b.ipv6}]"] * has_ipv6:
            with self.subTest(ip):
                self.assert_passes(self.listen(), self.connect(QUICK, ip=ip))

    def test_a_listener_that_starts_late(self) -> None:
        connector = self.connect(QUICK)
        wait_until(self.files, "the connector does not start")
        self.assert_passes(self.listen(ip=self.b.ip), connector)

    def test_a_peer_outside_the_folder_is_left_to_the_next_link(self) -> None:
        listener = self.listen(UDP)
        self.volume = self.scratch_directory()
        alone = self.connect(QUICK, IMPATIENT).finish()
        self.assert_failed(alone, "nothing listened", "same folder")
        self.assert_passes(listener, self.connect(QUICK, UDP), "udp")

    def test_loopback_is_not_another_pods(self) -> None:
        self.listen(ip="127.0.0.1")
        for ip in ("127.0.0.1", self.b.ip):
            self.assert_failed(self.connect(QUICK, IMPATIENT, ip=ip).finish(), "nothing listened")

    def test_a_folder_with_a_long_path(self) -> None:
        folder = self.volume / ("x" * 200)
        folder.mkdir()
        command = (TESTPMD, f"--vdev=weft_shm0,dir={folder}", "--")
        listener = self.start(*self.b.command(*command, "--listen", "0.0.0.0:7400"))
        listener.listening_address()
        options = f"--connect {self.b.ip}:7400 --verify --json {QUICK}".split()
        self.assert_passes(listener, self.start(*self.a.command(*command, *options)))


class Deaths(Pods):
    def test_a_death_is_seen_and_its_files_do_no_harm(self) -> None:
        listener, connector = self.listen(), self.connect(ENDLESS)
        read_line(connector.stdout)
        self.kill(listener)
        self.assert_failed(connector.finish(), "exited")
        self.assertTrue(self.files())

        outside = self.start(*self.b.command(TESTPMD, UDP, "--", "--listen", "0.0.0.0:7400"))
        outside.listening_address()
        self.assert_passes(outside, self.connect(QUICK, UDP), "udp")
        self.assert_passes(self.listen(), self.connect(QUICK))
        self.assertEqual(self.files(), set())

    def test_a_second_worker_on_the_port_takes_no_file(self) -> None:
        listener = self.listen()
        self.assert_failed(self.start_in(self.b, "--listen 0.0.0.0:7400").finish(), "in use")
        self.assert_passes(listener, self.connect(QUICK))

    def test_another_machines_files_are_neither_used_nor_removed(self) -> None:
        """On NFS, they look like those of a worker that was killed."""
        listener = self.listen()
        stems = (name.partition("@") for name in self.files())
        theirs = {f"{stem}@{'7' * len(host)}" for stem, _, host in stems}
        for name in theirs:
            with socket.socket(socket.AF_UNIX) as bound:
                bound.bind(str(self.volume / name))
        self.assert_passes(listener, self.connect(QUICK))
        self.assertEqual(self.files(), theirs)


class Strangers(Pods):
    def test_another_key_is_refused(self) -> None:
        self.listen(env=with_key("one"))
        self.assert_failed(self.connect(QUICK, env=with_key("two")).finish(), "job keys differ")

    def test_another_user_needs_the_key(self) -> None:
        if os.geteuid() != 0 or self.execute(*NOBODY, TESTPMD, "--", "--help").status != 0:
            self.skipTest("it needs root, and a build that other users can run")
        self.volume.chmod(0o1777)
        listener = self.listen()
        self.assert_failed(self.connect(QUICK, user=NOBODY).finish(), "runs as user 0")
        self.kill(listener)
        keyed = with_key("one")
        self.assert_passes(self.listen(env=keyed), self.connect(QUICK, user=NOBODY, env=keyed))

    def test_a_user_that_cannot_tell_strangers_from_itself_gets_no_folder(self) -> None:
        as_nobody = ("unshare", "--map-user=65534")
        if self.execute(*self.b.command(*as_nobody, "true")).status != 0:
            self.skipTest("it needs user namespaces")
        listener = self.start_in(self.b, "--listen 0.0.0.0:7400", user=as_nobody)
        self.assert_refused(listener.finish(), "strangers", "run as another user")


class Folders(Pods):
    def assert_unusable(self, folder: Path | str, *words: str, setup: str = "true") -> None:
        command = ("unshare", "--mount", "sh", "-c", f'{setup} && exec "$@"', "sh", TESTPMD)
        options = (f"--vdev=weft_shm0,dir={folder}", "--", "--listen", "127.0.0.1:0")
        self.assert_refused(self.execute(*self.a.command(*command, *options)), str(folder), *words)

    def test_what_is_no_writable_folder_is_refused(self) -> None:
        remedy = "give a folder that exists"
        self.assert_unusable(self.volume / "none", "No such file", remedy)
        self.assert_unusable(TESTPMD, "Not a directory", remedy)
        read_only = f"mount -t tmpfs -o ro none {self.volume}"
        self.assert_unusable(self.volume, "Read-only", remedy, setup=read_only)
        self.assert_unusable("", "dir", "the path of a folder")
