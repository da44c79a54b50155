# SPDX-License-Identifier: BSD-3-Clause
"""What no process can check alone: that the audits agree, and that nothing grows."""

import itertools
import os
from pathlib import Path

from player import Finding, Player

KIB = 1024
# How much a steady process varies. Pools keep their high-water marks, and a local peer's pool
# counts as resident here once it is touched.
SLACK = {
    "heap KiB": 256,
    "private resident KiB": 8 * KIB,
    "shared resident KiB": 48 * KIB,
    "mappings": 24,
    "descriptors": 6,
}


def check_audits(players: list[Player], disturbed: set[frozenset[int]]) -> int:
    """`disturbed` has the pairs of seats that may see errors. Returns how many ways had none."""
    exact = 0
    for sender, receiver in itertools.permutations(players, 2):
        failure = sender.audit.failed.get(receiver.seat)
        if failure and frozenset((sender.seat, receiver.seat)) not in disturbed:
            raise Finding(f"an error without a cause, from {sender} to {receiver}: {failure}")
        sent, received = sender.audit.sent[receiver.seat], receiver.audit.received[sender.run]
        if received > sent or (received < sent and not failure):
            raise Finding(
                f"{'doubled' if received > sent else 'lost'} completion: {receiver} got "
                f"{received} of the {sent} messages and writes with data from {sender}"
            )
        exact += not failure
    return exact


def check_sums(players: list[Player]) -> int:
    """Each word must hold what its adder has counted. Returns how many had no leeway."""
    exact = 0
    for adder, owner in itertools.permutations(players, 2):
        for key, (least, most) in adder.audit.added.items():
            word = owner.audit.words.get((key, adder.seat))
            if word is None:
                continue  # The region is another run's.
            if not least <= word <= most:
                raise Finding(
                    f"lost or doubled atomic: {owner} holds {word} with key {key}, "
                    f"but the adds of {adder} make {least} to {most}"
                )
            exact += least == most
    return exact


def measure(player: Player) -> dict[str, int]:
    process = Path(f"/proc/{player.process.pid}")
    status = dict(line.split()[:2] for line in (process / "status").open() if "Rss" in line)
    return {
        "heap KiB": player.audit.heap // KIB,
        "private resident KiB": int(status["RssAnon:"]),
        "shared resident KiB": int(status["RssShmem:"]),
        "mappings": (process / "maps").read_bytes().count(b"\n"),
        "descriptors": len(os.listdir(process / "fd")),
    }


class Footprint:
    """Of a process that lives throughout, at each audit, when it has nothing pending."""

    LEAST_SAMPLES = 3

    def __init__(self, player: Player):
        self._player = player
        self._samples: dict[str, list[int]] = {name: [] for name in SLACK}

    def check(self) -> None:
        """Growth is when all of the last third of the samples lie above all of the first."""
        for name, value in measure(self._player).items():
            samples = self._samples[name]
            samples.append(value)
            third = len(samples) // self.LEAST_SAMPLES
            if third and min(samples[-third:]) > max(samples[:third]) + SLACK[name]:
                raise Finding(
                    f"growth in {self._player}: {name} rose from {max(samples[:third])} to {value}"
                )

    def describe(self) -> list[str]:
        """The medians of each third of the run."""
        lines = []
        for name, samples in self._samples.items():
            third = len(samples) // 3
            parts = (samples[:third], samples[third:-third], samples[-third:])
            medians = ", ".join(str(sorted(part)[len(part) // 2]) for part in parts)
            lines.append(f"seat {self._player.seat}, {name}: {medians}")
        return lines
