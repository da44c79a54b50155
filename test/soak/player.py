# SPDX-License-Identifier: BSD-3-Clause
"""One run of soak-peer: the process, and what it has said."""

import os
import subprocess
from collections import Counter
from dataclasses import dataclass, field


class Finding(Exception):
    """The library has failed the soak."""


class Hang(Finding):
    """Something has taken far too long."""


@dataclass
class Audit:
    """What a process did and saw since its last audit."""

    sent: Counter[int] = field(default_factory=Counter)  # By seat.
    received: Counter[int] = field(default_factory=Counter)  # By run.
    failed: dict[int, str] = field(default_factory=dict)  # By seat: the first error.
    words: dict[tuple[int, int], int] = field(default_factory=dict)  # By key and adding seat.
    added: dict[int, tuple[int, int]] = field(default_factory=dict)  # By key: least and most.
    did: Counter[str] = field(default_factory=Counter)
    covered: Counter[str] = field(default_factory=Counter)  # In its whole life; told as it closes.
    heap: int = 0
    away: float = 0  # The longest time without a poll, in seconds.

    def read(self, verb: str, rest: str) -> None:
        first, _, second = rest.partition(" ")
        match verb:
            case "sent":
                self.sent[int(first)] = int(second)
            case "received":
                self.received[int(first)] = int(second)
            case "failed":
                self.failed[int(first)] = second
            case "word":
                seat, value = map(int, second.split())
                self.words[int(first), seat] = value
            case "added":
                least, most = map(int, second.split())
                self.added[int(first)] = least, most
            case "did":
                self.did[second] = int(first)
            case "covered":
                self.covered[second] = int(first)
            case "heap":
                self.heap = int(first)
            case "away":
                self.away = float(first)


class Player:
    def __init__(self, seat: int, run: int, command: list[str], environment: dict[str, str]):
        self.seat = seat
        self.run = run
        self.process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            env=os.environ | environment,
        )
        self.said: set[str] = set()
        self.audit = Audit()
        self.notes: list[str] = []
        self.is_doomed = False
        self.is_held = False  # It is to stay stopped.
        self.has_ended = False
        self._partial_line = b""

    def __str__(self) -> str:
        return f"seat {self.seat} (run {self.run})"

    def fileno(self) -> int:
        assert self.process.stdout
        return self.process.stdout.fileno()

    def tell(self, command: str) -> None:
        assert self.process.stdin
        try:
            self.process.stdin.write(f"{command}\n".encode())
        except BrokenPipeError:
            pass  # Its last words and its status are yet to be read.

    def listen(self) -> None:
        """Call it when there is something to read."""
        data = os.read(self.fileno(), 1 << 16)
        *lines, self._partial_line = (self._partial_line + data).split(b"\n")
        for line in lines:
            verb, _, rest = line.decode(errors="replace").partition(" ")
            if verb == "fault":
                raise Finding(f"{self}: {rest}")
            if verb == "note":
                self.notes.append(rest)
            self.said.add(verb)
            self.audit.read(verb, rest)
        if not data:
            self.has_ended = True
            status = self.process.wait()
            if not (status == 0 and "closed" in self.said or status == -9 and self.is_doomed):
                raise Finding(f"{self} ended with status {status}")

    def discard(self) -> None:
        with self.process:
            self.process.kill()
