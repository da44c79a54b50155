# SPDX-License-Identifier: BSD-3-Clause
"""Wrong input to weft-testpmd, from its user or its peer, gets one line and a non-zero status."""

import random
import struct
import subprocess

from harness import ANY_PORT, BUILD, IMPATIENT, TESTPMD, Outcome, SystemTest

QUICK = "--mode pingpong --size 8 --count 1"


class FromTheUser(SystemTest):
    def test_options(self) -> None:
        cases = {
            "": ["--pair", "--listen", "--connect"],
            "--pair": ["--mode pingpong|stream"],
            "--pair --mode ping": ["'ping'", "pingpong|stream"],
            "--pair --mode allreduce": ["--procs N"],
            "--mode allreduce": ["mpirun", "WORLD_SIZE", "--procs N"],
            "--procs 2 --mode stream": ["--pair"],
            "--procs 0 --mode incast": ["--procs cannot be '0'", "1 to 256"],
            "--procs 2 --pair": ["--pair", "one of"],
            "--procs 2 --mode alltoall --burst 2": ["--burst"],
            "--procs 4 --mode alltoall --size 64G": ["lower --size"],
            "--pair --sise 8": ["'--sise'", "--size"],
            "--pair --mode": ["--mode needs a value"],
            "--size --pair": ["--size needs a value"],
            "--pair --json=1": ["--json takes no value"],
            f"--pair --listen {ANY_PORT}": ["--listen", "one of"],
            "--json --csv": ["--json and --csv"],
            "--stats-period -1": ["--stats-period cannot be '-1'", "seconds"],
            f"-i --listen {ANY_PORT}": ["-i", "--pair or --connect"],
            "--burst 0": ["--burst", "from 1 to"],
            "--count 0": ["--count", "from 1 to"],
            "--pair --mode wakeup --op read": ["only messages", "send"],
            "--check --procs 2": ["--check has two sides"],
            "--check --pair --size 8": ["only --count, --timeout or --json"],
            "--check --pair --touch": ["only --count, --timeout or --json"],
            "--pair --mode stream --timeout 5": ["--timeout is for --check"],
            "--pair --check-from eager": ["give --connect"],
            f"--connect {ANY_PORT} --check-from egaer": ["'egaer'", "|eager|"],
            "--depth 1G": ["--depth", "from 0 to"],
        }
        for options, words in cases.items():
            with self.subTest(options):
                self.assert_refused(self.start_testpmd(options).finish(), *words)

    def test_sizes(self) -> None:
        overflowing = (str(2**64), f"{2**34}G")
        for size in ("", "-1", "8x", "K", "1.5M", "1KK", " 8", "0x10", "999G", *overflowing):
            with self.subTest(size):
                outcome = self.execute(TESTPMD, "--", "--mode=stream", "--pair", "--size", size)
                self.assert_refused(outcome, f"--size cannot be '{size}'", "K, M or G")

    def test_a_size_beyond_the_memory(self) -> None:
        with open("/proc/meminfo", encoding="ascii") as meminfo:
            if int(meminfo.readline().split()[1]) > 256 * 2**20:
                self.skipTest("this host has room for the largest size")
        outcome = self.start_testpmd("--mode pingpong --size 64G --pair").finish()
        self.assert_refused(outcome, "memory", "--size")

    def test_control_characters_stay_text(self) -> None:
        self.assert_refused(self.execute(TESTPMD, "--mode", "a\n\x1b[2J"), r"'a\x0a\x1b[2J'")

    def test_eal_options_and_devargs(self) -> None:
        cases = {
            "--no-such-option": ["--no-such-option"],
            "--lcores=0@1023": [],
            "-lx": [],
            "-vl1020": ["1020"],
            "-S1020": ["service core"],
            "-h": ["after `--`"],
            "--hel": ["after `--`"],
            "-vh": ["after `--`"],
            "--log-level=help": ["end the process"],
            "--vdev=weft_nothing0": ["weft_nothing0", "shm"],
            "--vdev=weft_shm0,eagre=1": ["eagre", "eager", "rendezvous", "ring", "cma"],
            "--vdev=weft_shm0,cma=maybe": ["cma", "maybe"],
            "--vdev=weft_engine0,nothing=1": ["budget", "pool", "connect_timeout", "linger"],
        }
        for option, words in cases.items():
            for role in ("--pair", f"--listen {ANY_PORT}"):
                with self.subTest(option, role=role):
                    outcome = self.start_testpmd(f"{QUICK} {role}", option).finish()
                    self.assert_refused(outcome, *words)

    def test_addresses(self) -> None:
        for address in ("127.0.0.1", "127.0.0.1:65536", ":7400", "127.0.0.1:x"):
            for role in ("--listen", "--connect"):
                with self.subTest(address, role=role):
                    outcome = self.start_testpmd(f"{QUICK} {role} {address}").finish()
                    self.assert_refused(outcome, address, "HOST:PORT")

    def test_a_check_of_another_driver(self) -> None:
        outcome = self.start_testpmd("--check --pair", "--vdev=weft_shm0").finish()
        self.assert_refused(outcome, "leave out '--vdev=weft_shm0'")

    def test_a_check_with_an_ordinary_listener(self) -> None:
        listener, address = self.start_listener("--vdev=weft_udp0")
        outcome = self.start_testpmd(f"--check --connect {address}").finish()
        self.assert_refused(outcome, "--check --listen")
        self.assert_refused(listener.finish(), "cannot understand")

    def test_a_port_in_use(self) -> None:
        _, address = self.start_listener()
        outcome = self.start_testpmd(f"--listen {address}").finish()
        self.assert_refused(outcome, address.partition(":")[2], "in use")

    def test_nobody_listens(self) -> None:
        address = self.abandoned_address()
        outcome = self.start_testpmd(f"{QUICK} --connect {address}", IMPATIENT).finish()
        self.assert_refused(outcome, address)

    def test_a_listener_without_room_tells_the_connector(self) -> None:
        listener, address = self.start_listener("--vdev=weft_engine0,pool=2M")
        outcome = self.start_testpmd(f"--mode stream --size 8M --pool --connect {address}").finish()
        self.assert_refused(outcome, "the listener says", "pool")
        self.assert_refused(listener.finish(), "pool")

    def test_results_that_cannot_be_written(self) -> None:
        with open("/dev/full", "wb") as full:
            outcome = self.start_testpmd(f"{QUICK} --pair", stdout=full).finish()
            typed = self.start_testpmd("-i --json --pair", stdin=subprocess.PIPE, stdout=full)
        self.assert_failed(outcome, "cannot write the results")
        assert typed.stdin
        typed.stdin.write(b"set count 100\nstart\n")
        self.assert_failed(typed.finish(), "cannot write the results")


CONTROL_TAG, MEASURED_TAG, SIGNAL_TAG = 1, 2, 3
VERSION = int.from_bytes(b"weft\0\0\0\2", "big")
FINISH = struct.pack(">2Q", VERSION, 0)


def order(mode: bytes = b"stream", /, **changes: int) -> bytes:
    """The format of app/testpmd/control.cpp, written again so that a change to it shows."""
    fields = dict(version=VERSION, kind=1, size=9, burst=1, depth=0, pool=0, handling=2, count=1)
    return struct.pack(">11Q", *(fields | dict(op=0, key=0, page=0) | changes).values()) + mode


class FromThePeer(SystemTest):
    def serve(self, *messages: tuple[int | str, bytes]) -> Outcome:
        listener, address = self.start_listener()
        script = (f"{tag}:{message.hex()}" for tag, message in messages)
        self.start(BUILD / "test/system/scripted-peer", address, *script)
        return listener.finish()

    def test_a_sound_script_is_served(self) -> None:
        script = (CONTROL_TAG, order(size=0)), (MEASURED_TAG, b""), (CONTROL_TAG, FINISH)
        self.assert_succeeded(self.serve(*script))

    def test_parameters_are_checked(self) -> None:
        wrong = dict(version=VERSION + 1, kind=7, size=2**63, burst=0, depth=2**40, handling=3)
        wrong |= dict(op=5, page=2**63)
        orders = [order(**{field: value}) for field, value in wrong.items()]
        for message in (*orders, order(b"other"), order(b"incast"), order()[:30], b""):
            with self.subTest(message):
                self.assert_refused(self.serve((CONTROL_TAG, message)), "cannot understand")

    def test_requests_may_be_shorter_than_the_order_said(self) -> None:
        calls = [("call", random.Random(seed).randbytes(5000)) for seed in range(3)]
        start = (CONTROL_TAG, order(op=4, size=2**20, count=3))
        self.assert_succeeded(self.serve(start, *calls, (SIGNAL_TAG, b""), (CONTROL_TAG, FINISH)))

    def test_verify_counts_writes_that_never_came(self) -> None:
        script = (CONTROL_TAG, order(op=1, count=3)), (MEASURED_TAG, b""), (CONTROL_TAG, FINISH)
        self.assert_refused(self.serve(*script), "wrong bytes: 3")

    def test_verify_counts_wrong_and_short_messages(self) -> None:
        data = (MEASURED_TAG, bytes(9)), (MEASURED_TAG, b"")
        outcome = self.serve((CONTROL_TAG, order(count=2)), *data, (CONTROL_TAG, FINISH))
        self.assert_refused(outcome, "wrong bytes: 2")
