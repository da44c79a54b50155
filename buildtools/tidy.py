# SPDX-License-Identifier: BSD-3-Clause
"""tidy.py BUILD FILE...: runs clang-tidy on the files, with the flags that BUILD gives them.

Most of a file's time goes on its headers. So the standard library is precompiled, and the files of
a folder are first tried as one unit. Only a clean unit counts: if it has a finding, or two files
use one name, those concerned are checked alone, and that is the verdict.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

CLANG = "clang++-22"
TIDY = "clang-tidy-22"
ROOT = Path(__file__).resolve().parent.parent
FEWEST_TO_PRECOMPILE_FOR = 8

QUIET = ("-Wno-unknown-warning-option", "-fno-caret-diagnostics")
# How far the analyser follows the paths of one function. A test is a long row of checks, each of
# which doubles them, so most tests use up whatever they are given.
STEPS, STEPS_IN_TESTS = 75_000, 5_000
# Or a function would not be analysed on its own once another file's call to it had been followed.
EACH_FUNCTION = ("--extra-arg=-Xclang", "--extra-arg=-analyzer-inlining-mode=all")
# The analyser takes included sources for the main file only if that has this in its name.
UNIT_PREFIX = "UnifiedSource"
# These see the main file alone, so they run again on each file that has something for them.
MAIN_FILE_CHECKS = "--checks=-*,misc-unused-using-decls,misc-unused-alias-decls"
USING_OR_ALIAS = re.compile(r"\busing (?!namespace |enum )[\w\s,:]+;|\bnamespace \w+ =")

Flags = tuple[str, ...]
Outcome = subprocess.CompletedProcess[str]


def run(*command: str | Path) -> Outcome:
    return subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace"
    )


def report(outcome: Outcome) -> bool:
    print(outcome.stdout, end="", flush=True)
    return outcome.returncode == 0


@dataclass
class Batch:
    files: list[Path]
    flags: Flags

    def tidy(self, source: str | Path, *options: str) -> Outcome:
        config = f"--config-file={ROOT / '.clang-tidy'}"
        steps = STEPS_IN_TESTS if self.files[0].is_relative_to(ROOT / "test") else STEPS
        shallow = ("-Xclang", "-analyzer-config", "-Xclang", f"mode=shallow,max-nodes={steps}")
        return run(TIDY, "--quiet", config, *options, source, "--", *self.flags, *shallow)

    def suspects_among(self, files: list[Path]) -> list[Path]:
        with tempfile.NamedTemporaryFile("w", prefix=UNIT_PREFIX, suffix=".cpp") as unit:
            unit.writelines(f'#include "{file}" // NOLINT\n' for file in files)
            unit.flush()
            outcome = self.tidy(unit.name, *EACH_FUNCTION)
        if outcome.returncode == 0:
            return []
        named = re.findall(r"^(.+?):\d+:\d+: error:", outcome.stdout, re.MULTILINE)
        return [file for file in files if str(file) in named] or files

    def passes(self) -> bool:
        together = self.files
        while len(together) > 1 and (suspects := self.suspects_among(together)):
            together = [file for file in together if file not in suspects]
        passed = True
        for file in self.files:
            if together == [file] or file not in together:
                passed &= report(self.tidy(file))
            elif USING_OR_ALIAS.search(file.read_text()):
                passed &= report(self.tidy(file, MAIN_FILE_CHECKS))
        return passed


def flags_in(command: str) -> Flags:
    """Without the compiler, the target's private folder, and the file names that follow -MD."""
    words = shlex.split(command)
    first = next(at for at, word in enumerate(words) if word.startswith("-"))
    return tuple(word for word in words[first : words.index("-MD")] if not word.endswith(".p"))


def read_flags(files: list[Path]) -> dict[Path, Flags]:
    entries = json.loads(Path("compile_commands.json").read_text())
    commands = {Path(entry["file"]).resolve(): entry["command"] for entry in entries}
    for file in files:
        if file not in commands:
            sys.exit(f"Nothing builds {file}; add it to a meson.build, or install what that needs")
    return {file: flags_in(commands[file]) + QUIET for file in files}


def precompile(flags: Flags, output: Path) -> Flags:
    """Returns the flags that use it."""
    header = ROOT / "buildtools/precompiled.hpp"
    if not report(run(CLANG, *flags, "-fpch-instantiate-templates", header, "-o", output)):
        sys.exit(f"Cannot precompile {header}")
    return ("-include-pch", str(output), *flags)


def batches_of(flags_of: dict[Path, Flags], scratch: Path) -> list[Batch]:
    uses = Counter(flags for file, flags in flags_of.items() if file.suffix == ".cpp")
    precompiled = {
        flags: precompile(flags, scratch / f"{number}.pch")
        for number, (flags, count) in enumerate(uses.items())
        if count >= FEWEST_TO_PRECOMPILE_FOR
    }
    groups: dict[tuple[Path, Flags], list[Path]] = defaultdict(list)
    for file, flags in flags_of.items():
        groups[file.parent if file.suffix == ".cpp" else file, flags].append(file)
    batches = [Batch(files, precompiled.get(flags, flags)) for (_, flags), files in groups.items()]
    return sorted(batches, key=lambda batch: -len(batch.files))


def main(build: str, *names: str) -> int:
    files = [Path(name).resolve() for name in names]
    os.chdir(build)
    cores = len(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(cores) as pool:
        verdicts = list(pool.map(Batch.passes, batches_of(read_flags(files), Path(scratch))))
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
