# SPDX-License-Identifier: BSD-3-Clause
"""Runs other programs, and turns their failures into one line."""

import contextlib
import select
import shlex
import subprocess
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

Command = Sequence[str | int | Path]
Environment = Mapping[str, str] | None

TIMEOUT_SECONDS = 60


class Failure(Exception):
    """Ends the comparison. Its text is one line: the cause and the remedy."""


def failure_of(command: Command, problem: str) -> Failure:
    return Failure(f"{problem}; try it alone: {shlex.join(map(str, command))}")


@contextlib.contextmanager
def running(command: Command, env: Environment = None) -> Iterator[subprocess.Popen[str]]:
    """The process does not outlive the block."""
    try:
        process = subprocess.Popen(
            list(map(str, command)),
            env=env,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
        )
    except OSError as error:
        raise failure_of(command, f"cannot start a program: {error.strerror}") from error
    with process:
        try:
            yield process
        finally:
            process.kill()


def await_ready(lines: Iterable[str] | None, words: str, command: Command) -> str:
    """Reads a server's output up to the line that has `words`, and returns what follows them there."""
    line = ""
    for line in lines or ():
        if words in line:
            return line.partition(words)[2].strip()
    raise failure_of(command, f"it ended before it listened, after {line.strip()!r}")


def first_line(process: subprocess.Popen[str], command: Command) -> str:
    """The process must then print nothing for a while, or `rest_of_output` would miss it."""
    assert process.stdout
    if not select.select([process.stdout], [], [], TIMEOUT_SECONDS)[0]:
        raise failure_of(command, f"no output in {TIMEOUT_SECONDS} s")
    return process.stdout.readline() or rest_of_output(process, command)


def rest_of_output(process: subprocess.Popen[str], command: Command) -> str:
    try:
        output, errors = process.communicate(timeout=TIMEOUT_SECONDS)
    except subprocess.TimeoutExpired as error:
        raise failure_of(command, f"no result in {TIMEOUT_SECONDS} s") from error
    if process.returncode != 0:
        last_line = (errors or output).strip().rpartition("\n")[2]
        raise failure_of(command, f"exit status {process.returncode}, after {last_line!r}")
    return output


def output_of(command: Command, env: Environment = None) -> str:
    with running(command, env) as process:
        return rest_of_output(process, command)


def run_aloud(command: Command, task: str) -> None:
    """For long steps. Their output goes to standard error, which leaves the table alone."""
    if subprocess.run(list(map(str, command)), stdout=2, check=False).returncode != 0:
        raise Failure(f"cannot {task}; see the messages above")
