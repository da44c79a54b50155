# SPDX-License-Identifier: BSD-3-Clause
"""Real processes for the system tests. None outlives its test."""

import json
import os
import re
import select
import subprocess
import tempfile
import time
import unittest
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any
from unittest import mock

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("WEFT_BUILD", ROOT / "build")).resolve()
TESTPMD = BUILD / "weft-testpmd"
LCORES = BUILD / "examples" / "weft-lcores"
ANY_PORT = "127.0.0.1:0"
UDP = "--vdev=weft_udp0"
IMPATIENT = "--vdev=weft_engine0,connect_timeout=300ms,linger=1s"

# Only a hang takes this long.
PATIENCE_SECONDS = 60

Word = str | int | Path


@dataclass(frozen=True)
class Outcome:
    status: int
    stdout: str
    stderr: str

    def records(self) -> list[dict[str, Any]]:
        return [json.loads(line) for line in self.stdout.splitlines()]


def floating_lcores(count: int) -> str:
    """EAL's option for so many lcores, each free to run on any core that the test may use."""
    return f"--lcores=(0-{count - 1})@({','.join(map(str, os.sched_getaffinity(0)))})"


def read_line(stream: IO[bytes] | None) -> str:
    """From an unbuffered stream, so that the rest stays for `Process.finish`."""
    assert stream and select.select([stream], [], [], PATIENCE_SECONDS)[0], "no line came"
    return stream.readline().decode()


def wait_until(condition: Callable[[], object], otherwise: str) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, otherwise
        time.sleep(0.01)


class Process(subprocess.Popen[bytes]):
    def listening_address(self, after: re.Pattern[str] | None = None) -> str:
        """From its first line, or else the first that `after` does not match."""
        line = read_line(self.stderr)
        while after and after.match(line):
            line = read_line(self.stderr)
        found = re.search(r"listening on (\S+)", line)
        assert found, f"it does not listen: {line!r}"
        return found[1]

    def finish(self, patience: float = PATIENCE_SECONDS) -> Outcome:
        streams = self.communicate(timeout=patience)
        return Outcome(self.returncode, *((data or b"").decode() for data in streams))


class SystemTest(unittest.TestCase):
    def start(self, *command: Word, **options: Any) -> Process:
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = Process(list(map(str, command)), bufsize=0, **(pipes | options))
        self.enterContext(process)
        self.addCleanup(process.kill)
        return process

    def execute(self, *command: Word, **options: Any) -> Outcome:
        return self.start(*command, **options).finish()

    def start_testpmd(self, options: str, *eal: str, **process_options: Any) -> Process:
        return self.start(TESTPMD, *eal, "--", *options.split(), **process_options)

    def start_listener(self, *eal: str) -> tuple[Process, str]:
        listener = self.start_testpmd(f"--listen {ANY_PORT}", *eal)
        return listener, listener.listening_address()

    def abandoned_address(self) -> str:
        listener, address = self.start_listener()
        listener.kill()
        listener.wait()
        return address

    def scratch_directory(self) -> Path:
        return Path(self.enterContext(tempfile.TemporaryDirectory(prefix="weft-test-")))

    def ignore_leaks(self, pattern: str) -> None:
        """In a sanitizer build, those whose stack has such a function or library."""
        known = self.scratch_directory() / "leaks"
        known.write_text(f"leak:{pattern}\n")
        options = f"suppressions={known}:print_suppressions=0"
        self.enterContext(mock.patch.dict(os.environ, LSAN_OPTIONS=options))

    def assert_succeeded(self, outcome: Outcome) -> None:
        self.assertEqual((outcome.status, outcome.stderr), (0, ""))

    def assert_measured(self, outcome: Outcome) -> dict[str, Any]:
        """Returns the one record of a `--json` run."""
        self.assert_succeeded(outcome)
        (record,) = outcome.records()
        self.assertEqual(record["errors"], 0)
        return record

    def assert_failed(self, outcome: Outcome, *words: str) -> None:
        """An exit status, not a signal, and one line that holds all of `words`."""
        self.assertGreater(outcome.status, 0, outcome)
        self.assertRegex(outcome.stderr, r"\A[^\x00-\x1f]+\n\Z")
        for word in words:
            self.assertIn(word, outcome.stderr)

    def assert_refused(self, outcome: Outcome, *words: str) -> None:
        self.assert_failed(outcome, *words)
        self.assertEqual(outcome.stdout, "")
