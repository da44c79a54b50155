# SPDX-License-Identifier: BSD-3-Clause
"""What befalls the victims and the network during a storm."""

import itertools
import signal
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TypeVar

from player import Player
from table import CONNECT_TIMEOUT, PEER_TIMEOUT, Script, Table

Card = TypeVar("Card")


class Faults:
    def __init__(self, table: Table):
        self._table = table
        self._random = table.random
        self._deck: list[Callable[[int], Script]] = []
        self._link_deck: list[int] = []
        self._link_fault_deck: list[Callable[[int], None]] = []
        self.counts: Counter[str] = Counter()
        self.disturbed: set[frozenset[int]] = set()  # Pairs of seats that may see errors.

    def storm(self) -> list[Script]:
        end = self._table.now + self._table.settings.storm_seconds
        victims = (self._on_victim(seat, end) for seat in Table.VICTIMS)
        return [self._on_network(), self._on_one_link(end), *victims]

    def disturb(self, seat: int) -> None:
        self.disturbed |= {frozenset((seat, other)) for other in range(Table.SEATS)}

    def _sleep(self, least: float, most: float) -> Script:
        return self._table.sleep(self._random.uniform(least, most))

    def _draw(self, deck: list[Card], cards: Sequence[Card]) -> Card:
        """From a deck, so that a short soak has them all."""
        if not deck:
            deck += self._random.sample(cards, len(cards))
        return deck.pop()

    def _one_way(self) -> str:
        """An nftables condition for all that one of the hosts sends."""
        host = self._random.choice([self._table.network.a, self._table.network.b])
        return f"iifname {{ {', '.join(map(host.switch_port_on, Table.LINKS))} }}"

    def _on_network(self) -> Script:
        network, hosts = self._table.network, self._table.hosts
        if self._random.random() < 0.15:
            self.counts["partitions"] += 1
            yield from self._sleep(0, 1)
            network.drop(self._random.choice(["", self._one_way()]))
            pairs = itertools.combinations(range(Table.SEATS), 2)
            self.disturbed |= {frozenset((a, b)) for a, b in pairs if hosts[a] != hosts[b]}
            yield from self._sleep(0, 2 * PEER_TIMEOUT)
        else:
            self.counts["packets lost"] += network.dropped()
        network.lose(self._random.choice([0.2, 1, 3, 10]))

    def _on_one_link(self, end: float) -> Script:
        """The other link stays, so these faults excuse no error."""
        link = self._draw(self._link_deck, Table.LINKS)
        # The long one ends every connection that does not move to the other link.
        spans = [(1.2 * PEER_TIMEOUT, 1.5 * PEER_TIMEOUT), (0, 0.3)]
        self._random.shuffle(spans)
        yield from self._sleep(0.1, 0.3)
        while spans or self._table.now < end - 1:
            kinds = [self._cut, self._unplug, self._lose_half, self._cut_one_way]
            self._draw(self._link_fault_deck, kinds)(link)
            self.counts[f"faults of link {link}"] += 1
            yield from self._sleep(*(spans.pop() if spans else (0, 0.8)))
            self._table.network.mend(link)
            yield from self._sleep(0, 0.2)

    def _cut(self, link: int) -> None:
        self.counts["silent cuts"] += 1
        self._table.network.cut(link)

    def _unplug(self, link: int) -> None:
        self.counts["lost carriers"] += 1
        self._table.network.unplug(link)

    def _lose_half(self, link: int) -> None:
        self.counts["spells of 50% loss"] += 1
        self._table.network.impair(link, "numgen random mod 2 == 0")

    def _cut_one_way(self, link: int) -> None:
        self.counts["one-way cuts"] += 1
        self._table.network.impair(link, self._one_way())

    def _on_victim(self, seat: int, end: float) -> Script:
        kinds = [self._kill, self._kill, self._kill_twice, self._kill_while_stopped]
        kinds += [self._stop_briefly] * 3 + [self._stop_too_long] * 2 + [self._close]
        yield from self._sleep(0, 0.5)
        while self._table.now < end - 1:
            yield from self._draw(self._deck, kinds)(seat)
            yield from self._sleep(0.1, 1.5)

    def _signal_at_work(self, player: Player, number: int) -> None:
        player.tell(f"signal {number} {self._random.randint(1, 3000)}")

    def _hold(self, seat: int, least: float, most: float) -> Script:
        self.counts["stops"] += 1
        player = self._table.players[seat]
        player.is_held = True
        self._signal_at_work(player, signal.SIGSTOP)
        yield from self._sleep(least, most)
        player.is_held = False

    def _stop_briefly(self, seat: int) -> Script:
        return self._hold(seat, 0.1, 0.4 * PEER_TIMEOUT)

    def _stop_too_long(self, seat: int) -> Script:
        return self._hold(seat, PEER_TIMEOUT, 2.5 * PEER_TIMEOUT)

    def _doom(self, seat: int) -> Player:
        self.counts["kills"] += 1
        self._table.players[seat].is_doomed = True
        return self._table.players[seat]

    def _kill(self, seat: int) -> Script:
        self._signal_at_work(self._doom(seat), signal.SIGKILL)
        yield from self._restart(seat)

    def _kill_while_stopped(self, seat: int) -> Script:
        yield from self._hold(seat, 0.2, 1.5 * PEER_TIMEOUT)
        self._doom(seat).process.kill()
        yield from self._restart(seat)

    def _kill_twice(self, seat: int) -> Script:
        """The second time as it connects."""
        yield from self._kill(seat)
        yield from self._kill(seat)

    def _close(self, seat: int) -> Script:
        self.counts["closes"] += 1
        self._table.players[seat].tell("close")
        yield from self._restart(seat)

    def _restart(self, seat: int) -> Script:
        self.disturb(seat)
        last = self._table.players[seat]
        yield from self._table.until(last, lambda: last.has_ended, "ended")
        yield from self._sleep(0, self._random.choice([0, 0, 0.3, 1.3 * CONNECT_TIMEOUT]))
        player = self._table.start(seat)
        player.tell("work")
        yield from self._table.hear(player, "ready")
