# SPDX-License-Identifier: BSD-3-Clause
"""Measures Weft and its peers in turn on two cores, and prints the ratios as a Markdown table."""

import argparse
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NoReturn

from . import curves, failover, table
from .bench import Bench, prepare
from .commands import Failure
from .method import Result, Row
from .rows import ROWS
from .turn_taking import TurnRow, measure_together


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Failure(f"{message}; see --help")


def parse_arguments() -> argparse.Namespace:
    parser = Parser(description=__doc__)
    add = parser.add_argument
    add("--only", action="append", metavar="PATTERN", help="rows whose name holds it; * is any text")
    add("--pairs", default=5, type=int, metavar="N", help="runs for each row (default: 5)")
    add("--peers", type=Path, metavar="DIR", help="their prefix (default: install in build-peers)")
    draw = parser.add_mutually_exclusive_group().add_argument
    draw("--curves", type=Path, metavar="SVG", help="in place of the rows, sweep sizes and draw them")
    draw("--failover", type=Path, metavar="SVG", help="in place of the rows, draw a link's failure")
    arguments = parser.parse_args()
    if arguments.pairs < 1:
        raise Failure(f"--pairs cannot be {arguments.pairs}; give 1 or more, and 5 to publish")
    picture = arguments.curves or arguments.failover
    if picture and not os.access(picture.parent, os.W_OK):
        raise Failure(f"cannot write {str(picture)!r}; name a file in a folder of yours")
    return arguments


def select_rows(patterns: Sequence[str]) -> list[Row | TurnRow]:
    def matches(row: Row | TurnRow, pattern: str) -> bool:
        return fnmatchcase(row.name.lower(), f"*{pattern.lower()}*")

    for pattern in patterns:
        if not any(matches(row, pattern) for row in ROWS):
            names = ", ".join(repr(row.name) for row in ROWS)
            raise Failure(f"no row matches {pattern!r}; the rows are {names}")
    return [row for row in ROWS if any(matches(row, pattern) for pattern in patterns)]


def in_batches(rows: Sequence[Row | TurnRow]) -> list[Row | list[TurnRow]]:
    batches: list[Row | list[TurnRow]] = []
    for row in rows:
        if isinstance(row, Row):
            batches.append(row)
        elif batches and isinstance(batches[-1], list) and row.can_follow(batches[-1][-1]):
            batches[-1].append(row)
        else:
            batches.append([row])
    return batches


def measure(rows: Sequence[Row | TurnRow], bench: Bench, runs: int) -> Iterator[Result]:
    for batch in in_batches(rows):
        if isinstance(batch, Row):
            yield batch.measure(bench, runs)
        else:
            yield from measure_together(batch, bench, runs)


def compare() -> None:
    arguments = parse_arguments()
    rows = select_rows(arguments.only or [""])
    bench = prepare(arguments.peers)
    if arguments.curves:
        sweeps = curves.measure(bench, arguments.pairs)
        print("\n\n".join(sweep.report() for sweep in sweeps), flush=True)
        curves.draw(sweeps, arguments.curves)
        return
    if arguments.failover:
        timeline = failover.measure(bench)
        print(f"The longest pause is {timeline.longest_pause() * 1e3:.3g} ms.", flush=True)
        failover.draw(timeline, arguments.failover)
        return
    print(table.heading(bench, arguments.pairs), flush=True)
    for row, result in zip(rows, measure(rows, bench, arguments.pairs), strict=True):
        print(table.result_line(row, result), flush=True)


def main() -> int:
    try:
        compare()
    except Failure as failure:
        print(f"compare: {failure}", file=sys.stderr)
        return 1
    except (KeyboardInterrupt, BrokenPipeError):
        return 128 + signal.SIGINT
    return 0
