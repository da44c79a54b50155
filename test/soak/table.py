# SPDX-License-Identifier: BSD-3-Clause
"""The processes of the soak, one in each seat, and the clock by which they are judged."""

import random
import select
import signal
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from namespaces import Network
from player import Hang, Player

PEER_TIMEOUT = 1.0
CONNECT_TIMEOUT = 2.0
TICK = 0.02

# Steps that yield whenever they have to wait.
Script = Iterator[None]


@dataclass(frozen=True)
class Settings:
    program: Path
    seconds: float
    seed: int
    cores: float = 0.3
    storm_seconds: float = 4
    with_faults: bool = True
    patience: float = 60  # Only a hang takes this long.
    environment: dict[str, str] = field(default_factory=dict)  # For seat 0.


class Table:
    """Seats on one host talk over shared memory, and the others over UDP on two links."""

    LINKS = (0, 1)
    LASTING = (0, 1, 4)
    VICTIMS = (2, 3, 5)
    SEATS = len(LASTING + VICTIMS)

    def __init__(self, network: Network, settings: Settings):
        self.network = network
        self.settings = settings
        self.hosts = [network.a] * 4 + [network.b] * 2
        self.random = random.Random(settings.seed)
        self.players: dict[int, Player] = {}
        self.now = 0.0  # In seconds, without the time for which the whole soak was paused.
        self._looked_at = time.monotonic()

    def start(self, seat: int) -> Player:
        last = self.players.get(seat)
        if last:
            last.discard()
        run = (last.run if last else seat) + self.SEATS
        is_victim = seat in self.VICTIMS
        shm = self.random.choice(["", ",cma=0", ",ring=32K"]) if is_victim else ""
        udp = self.random.choice(["", ",grant=64K", ",checksum=1"]) if is_victim else ""
        background = self.random.random() < 0.3 if is_victim else seat == 1
        command = self.hosts[seat].command(
            self.settings.program,
            "--no-huge",
            "--log-level=weft.net:error",  # Or each fault of a link prints a dozen warnings.
            f"--vdev=weft_shm0{shm}",
            f"--vdev=weft_udp0{udp}",
            f"--vdev=weft_engine0,budget={'64M' if seat == 1 else '256K'},linger=1s,"
            f"peer_timeout={PEER_TIMEOUT:.0f}s,connect_timeout={CONNECT_TIMEOUT:.0f}s",
            "--",
            run,
            self.random.getrandbits(64),
            str(self.settings.cores / self.SEATS),
            int(background),
            *(f"{host.ip}:{7400 + number}" for number, host in enumerate(self.hosts)),
        )
        environment = self.settings.environment if seat == 0 else {}
        self.players[seat] = Player(seat, run, command, environment)
        return self.players[seat]

    def close(self) -> None:
        for player in self.players.values():
            player.discard()

    def play(self, *scripts: Script) -> None:
        """Runs them side by side, to their ends."""
        left = list(scripts)
        while left := [script for script in left if next(script, self) is not self]:
            self._tick()

    def _tick(self) -> None:
        living = [player for player in self.players.values() if not player.has_ended]
        for player in select.select(living, [], [], TICK)[0]:
            player.listen()
        # Again and again, since one may stop itself later than it was meant to.
        for player in living:
            if player.seat in self.VICTIMS and not player.is_held:
                player.process.send_signal(signal.SIGCONT)
        looked_at, self._looked_at = self._looked_at, time.monotonic()
        self.now += min(self._looked_at - looked_at, 25 * TICK)

    def sleep(self, seconds: float) -> Script:
        end = self.now + seconds
        while self.now < end:
            yield

    def until(self, player: Player, condition: Callable[[], bool], what: str) -> Script:
        end = self.now + self.settings.patience
        while not condition():
            if self.now > end:
                raise Hang(
                    f"hang or lost completion: {player} has not {what} "
                    f"after {self.settings.patience:g} s"
                )
            yield

    def hear(self, player: Player, answer: str) -> Script:
        yield from self.until(player, lambda: answer in player.said, f"said '{answer}'")

    def ask_all(self, command: str, answer: str) -> None:
        for player in self.players.values():
            player.said.discard(answer)
            player.tell(command)
        self.play(*(self.hear(player, answer) for player in self.players.values()))
