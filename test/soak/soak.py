# SPDX-License-Identifier: BSD-3-Clause
"""Six processes on two hosts exchange messages and access each other's memory, while three of
them are killed, stopped and restarted, packets are lost, and one of the two links fails.

After each storm of a few seconds, all must finish what they began and reach all the others. Their
counts must then agree, and those that live throughout must not have grown.
"""

import argparse
import contextlib
import itertools
import math
import random
import sys
from collections import Counter

from checks import Footprint, check_audits, check_sums
from faults import Faults
from harness import BUILD
from namespaces import Network, Unavailable, two_hosts
from player import Audit, Finding, Hang
from table import PEER_TIMEOUT, Settings, Table

PROGRAM = BUILD / "test/soak/soak-peer"


def in_words(counts: Counter[str]) -> str:
    return ", ".join(f"{count} {what}" for what, count in sorted(counts.items()))


def add_second_link(network: Network) -> None:
    network.add_link(1)
    # By default ARP asks once a second, so a mended link could stay silent for a whole peer timeout.
    for host, link in itertools.product((network.a, network.b), Table.LINKS):
        host.run(f"echo 50 >/proc/sys/net/ipv4/neigh/eth{link}/retrans_time_ms")


class Soak:
    """The network must have had `add_second_link`."""

    def __init__(self, network: Network, settings: Settings):
        self._table = Table(network, settings)
        self._faults = Faults(self._table)
        self._totals: Counter[str] = Counter()
        self._were_away: list[int] = []

    def run(self) -> list[str]:
        """Returns a summary, or raises a Finding."""
        with contextlib.closing(self._table):
            try:
                return self._run()
            except Hang as hang:
                raise Hang("\n".join([str(hang), *self._explanations()])) from None

    def _run(self) -> list[str]:
        table = self._table
        table.network.lose(1)
        table.play(*[table.hear(table.start(seat), "ready") for seat in range(Table.SEATS)])
        self._audit()
        footprints = [Footprint(table.players[seat]) for seat in Table.LASTING]
        minutes = 0
        while (
            table.now < table.settings.seconds or self._totals["storms"] < Footprint.LEAST_SAMPLES
        ):
            self._storm()
            self._audit()
            for footprint in footprints:
                footprint.check()
            if table.now >= 60 * (minutes + 1):
                minutes += 1
                print(f"{minutes} min: {self._counts()}", flush=True)
        table.ask_all("close", "closed")
        covered = sum((table.players[seat].audit.covered for seat in Table.LASTING), Counter[str]())
        return [
            f"On the links of those that lived throughout: {in_words(covered)}",
            f"Between the hosts: {', '.join(map(self._carried, Table.LINKS))}",
            "Medians of each third of the run:",
            *(line for footprint in footprints for line in footprint.describe()),
            f"Passed after {table.now:.0f} s: {self._counts()}",
        ]

    def _storm(self) -> None:
        table = self._table
        for player in table.players.values():
            player.audit = Audit()
            player.tell("work")
        faults = self._faults.storm() if table.settings.with_faults else []
        table.play(table.sleep(table.settings.storm_seconds), *faults)
        self._totals["storms"] += 1

    def _audit(self) -> None:
        self._table.ask_all("settle", "settled")
        self._table.ask_all("audit", "audited")
        players = list(self._table.players.values())
        # Stopped by us, or starved by a busy machine. The others may find out a storm later.
        away = [player.seat for player in players if player.audit.away > PEER_TIMEOUT / 2]
        for seat in away + self._were_away:
            self._faults.disturb(seat)
        self._were_away = away
        self._totals["exact counts"] += check_audits(players, self._faults.disturbed)
        self._totals["exact sums"] += check_sums(players)
        self._faults.disturbed.clear()
        for player in players:
            self._totals += player.audit.did

    def _carried(self, link: int) -> str:
        network = self._table.network
        return f"{(network.a.received(link) + network.b.received(link)) >> 20} MiB on link {link}"

    def _counts(self) -> str:
        return in_words(self._totals + self._faults.counts)

    def _explanations(self) -> list[str]:
        """What each process that still answers is waiting for."""
        for player in self._table.players.values():
            player.is_held = False
            player.tell("explain")
        with contextlib.suppress(Finding):
            self._table.play(self._table.sleep(1))
        return [f"  {each}: {note}" for each in self._table.players.values() for note in each.notes]


def positive(text: str) -> float:
    value = float(text)
    if not (math.isfinite(value) and value > 0):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0")
    return value


def main() -> int:
    parser = argparse.ArgumentParser(prog="buildtools/soak", description=__doc__)
    parser.add_argument("--minutes", type=positive, default=30, help="default: 30")
    parser.add_argument("--seed", type=int, default=random.getrandbits(32), help="default: random")
    parser.add_argument(
        "--cores", type=positive, default=Settings.cores, help="CPU time to use; default: 0.3"
    )
    options = parser.parse_args()
    print(f"Seed {options.seed}", flush=True)
    settings = Settings(PROGRAM, options.minutes * 60, options.seed, options.cores)
    try:
        with two_hosts() as network:
            add_second_link(network)
            print(*Soak(network, settings).run(), sep="\n")
    except Unavailable as reason:
        print(f"buildtools/soak: no network namespaces: {reason}", file=sys.stderr)
        return 2
    except Finding as finding:
        print(f"FAILED with seed {options.seed}: {finding}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
