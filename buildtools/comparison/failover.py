# SPDX-License-Identifier: BSD-3-Clause
"""A stream while the network fails: its longest pause, and a picture of its rate over time."""

import contextlib
import itertools
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from . import curves
from .bench import Bench
from .commands import Command, await_ready, first_line, rest_of_output, running
from .links import EQUAL_LINKS, Links
from .method import Row
from .network import EVERY_INTERFACE, PORT, Network
from .probes import Unit

# It takes a third of a millisecond at 400 Mb/s, which is the least pause that can be seen.
MESSAGE_BYTES = 16 << 10
# The stream's start is no part of any figure.
WARM_UP_SECONDS = 1.0

Event = Callable[[Network], None]


def cut(network: Network) -> None:
    network.cut(0)


def unplug(network: Network) -> None:
    network.unplug(0)


def mend(network: Network) -> None:
    network.mend(0)


@dataclass(frozen=True)
class Timeline:
    """In seconds from the end of the warm-up."""

    arrivals: Sequence[float]
    events: Sequence[float]

    def longest_pause(self) -> float:
        return max(later - earlier for earlier, later in itertools.pairwise(self.arrivals))

    def rates(self, step: float) -> dict[float, float]:
        """Mb/s, by the start of each whole step."""
        counts = Counter(int(arrival / step) for arrival in self.arrivals)
        steps = range(int(self.arrivals[-1] / step))
        return {at * step: counts[at] * MESSAGE_BYTES * 8 / step / 1e6 for at in steps}


def record(
    bench: Bench, links: Links, seconds: float, events: Mapping[float, Event], b_sends: bool = False
) -> Timeline:
    """Host a connects, on link 0. Each event happens so many seconds after the warm-up."""
    with links.laid() as network, contextlib.ExitStack() as stack:

        def side(core: int, verb: str, ip: str, receives: bool) -> Command:
            program: Command = [bench.own_program("arrivals"), verb, f"{ip}:{PORT}", MESSAGE_BYTES]
            duration = [str(WARM_UP_SECONDS + seconds)] if receives else []
            return ["taskset", "-c", core, *program, *duration]

        listening = side(bench.cores[1], "listen", EVERY_INTERFACE, not b_sends)
        connecting = side(bench.cores[0], "connect", network.b.ip, b_sends)
        listener = stack.enter_context(running(network.b.command(*listening)))
        await_ready(listener.stderr, "listening on", listening)
        connector = stack.enter_context(running(network.a.command(*connecting)))
        receiver, command = (connector, connecting) if b_sends else (listener, listening)

        start = float(first_line(receiver, command)) + WARM_UP_SECONDS
        happened = []
        for moment, event in events.items():
            time.sleep(max(0, start + moment - time.monotonic()))
            happened.append(time.monotonic() - start)
            event(network)
        arrivals = [float(line) - start for line in rest_of_output(receiver, command).split()]
    return Timeline([0, *(arrival for arrival in arrivals if arrival > 0)], happened)


@dataclass(frozen=True)
class LongestPause:
    """Between two messages at the receiver, in milliseconds."""

    links: Links
    event: Event | None
    b_sends: bool

    @property
    def label(self) -> str:
        return "Weft" if self.event else "no fault"

    def measure(self, bench: Bench, unit: Unit) -> float:
        events = {0.2: self.event} if self.event else {}
        return record(bench, self.links, 1.5, events, self.b_sends).longest_pause() * 1e3


def pause(name: str, links: Links, event: Event, b_sends: bool = False) -> Row:
    faulty, sound = LongestPause(links, event, b_sends), LongestPause(links, None, b_sends)
    return Row(f"paths, longest pause, {name}", Unit.msec, faulty, sound)


NAT = Links((400,), behind_nat=True)

FAILOVER_ROWS = (
    pause("one of two links cut silently", EQUAL_LINKS, cut),
    pause("one of two links loses its carrier", EQUAL_LINKS, unplug),
    pause("a NAT forgets, sender inside", NAT, Network.forget_mappings),
    pause("a NAT forgets, sender outside", NAT, Network.forget_mappings, b_sends=True),
)

TITLE = "Mb/s received over two 400 Mb/s links"
EVENT_LABELS = ("one link is cut silently", "it is repaired")
STEP_SECONDS = 0.05


def measure(bench: Bench) -> Timeline:
    return record(bench, EQUAL_LINKS, 6, {1.5: cut, 3.5: mend})


def draw(timeline: Timeline, picture: Path) -> None:
    rows = "".join(f"{at:g} {rate:g}\n" for at, rate in timeline.rates(STEP_SECONDS).items())
    marks = (
        f"""
        set arrow from {at:g}, graph 0 to {at:g}, graph 1 nohead dt 2 lc '#555555'
        set label '{label}' at {at:g}, graph 0.94 offset 0.7, 0"""
        for at, label in zip(timeline.events, EVENT_LABELS, strict=True)
    )
    script = f"""
        $rates << END\n{rows}END
        set title '{TITLE}'
        set xlabel 'Seconds, in steps of {STEP_SECONDS * 1e3:g} ms'
        set xtics nomirror
        set yrange [0:1000]
        {"".join(marks)}
        plot $rates using 1:2 with steps lw 2 lc '{curves.COLOURS["Weft"]}' notitle"""
    curves.plot(script, picture)
