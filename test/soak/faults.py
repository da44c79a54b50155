# SPDX-License-Identifier: BSD-3-Clause
"""What befalls the victims and the network during a storm."""

import itertools
import signal
from collections import Counter
from collections.abc import Callable

from player import Player
from table import CONNECT_TIMEOUT, PEER_TIMEOUT, Script, Table


class Faults:
    def __init__(self, table: Table):
        self._table = table
        self._random = table.random
        self._deck: list[Callable[[int], Script]] = []
        self.counts: Counter[str] = Counter()
        self.disturbed: set[frozenset[int]] = set()  # Pairs of seats that may see errors.

    def storm(self) -> list[Script]:
        end = self._table.now + self._table.settings.storm_seconds
        return [self._on_network(), *(self._on_victim(seat, end) for seat in Table.VICTIMS)]

    def disturb(self, seat: int) -> None:
        self.disturbed |= {frozenset((seat, other)) for other in range(Table.SEATS)}

    def _sleep(self, least: float, most: float) -> Script:
        return self._table.sleep(self._random.uniform(least, most))

    def _on_network(self) -> Script:
        network, hosts = self._table.network, self._table.hosts
        if self._random.random() < 0.15:
            self.counts["partitions"] += 1
            yield from self._sleep(0, 1)
            one_way = f"iifname {self._random.choice(hosts).switch_port}"
            network.drop(self._random.choice(["", one_way]))
            pairs = itertools.combinations(range(Table.SEATS), 2)
            self.disturbed |= {frozenset((a, b)) for a, b in pairs if hosts[a] != hosts[b]}
            yield from self._sleep(0, 2 * PEER_TIMEOUT)
        else:
            self.counts["packets lost"] += network.dropped()
        network.lose(self._random.choice([0.2, 1, 3, 10]))

    def _on_victim(self, seat: int, end: float) -> Script:
        yield from self._sleep(0, 0.5)
        while self._table.now < end - 1:
            # From a deck, so that a short soak has them all.
            if not self._deck:
                self._deck = [self._kill, self._kill, self._kill_twice, self._kill_while_stopped]
                self._deck += [self._stop_briefly] * 3 + [self._stop_too_long] * 2 + [self._close]
                self._random.shuffle(self._deck)
            yield from self._deck.pop()(seat)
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
