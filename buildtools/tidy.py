# SPDX-License-Identifier: BSD-3-Clause
"""tidy.py BUILD FILE...: runs clang-tidy on each file, with the flags that BUILD compiles it with.

Files with the same flags share a precompiled header, since most of a file is the standard library.
"""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

CLANG = "clang++-22"
TIDY = "clang-tidy-22"
HEADER = Path(__file__).resolve().with_name("precompiled.hpp")
FEWEST_TO_SHARE = 4
QUIET = ("-Wno-unknown-warning-option", "-fno-caret-diagnostics")
SHALLOW = ("-Xclang", "-analyzer-config", "-Xclang", "mode=shallow")

Flags = tuple[str, ...]


def flags_in(command: str) -> Flags:
    """Without the compiler, the target's private folder, and the file names that follow -MD."""
    words = shlex.split(command)
    first = next(at for at, word in enumerate(words) if word.startswith("-"))
    return (*(word for word in words[first : words.index("-MD")] if not word.endswith(".p")), *QUIET)


def read_flags(build: Path) -> dict[Path, Flags]:
    entries = json.loads((build / "compile_commands.json").read_text())
    return {(build / entry["file"]).resolve(): flags_in(entry["command"]) for entry in entries}


def passes(build: Path, *command: str | Path) -> bool:
    done = subprocess.run(command, cwd=build, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    sys.stdout.buffer.write(done.stdout)
    sys.stdout.flush()
    return done.returncode == 0


def tidy(build: Path, files: dict[Path, Flags], scratch: Path) -> bool:
    uses = Counter(flags for file, flags in files.items() if file.suffix == ".cpp")
    shared = [flags for flags, count in uses.items() if count >= FEWEST_TO_SHARE]
    headers = {flags: scratch / f"{number}.pch" for number, flags in enumerate(shared)}

    def precompile(flags: Flags) -> bool:
        return passes(build, CLANG, *flags, "-fpch-instantiate-templates", HEADER, "-o", headers[flags])

    def check(file: Path) -> bool:
        flags = files[file]
        header = ("-include-pch", headers[flags]) if flags in headers else ()
        return passes(build, TIDY, "--quiet", file, "--", *header, *flags, *SHALLOW)

    largest_first = sorted(files, key=lambda file: -file.stat().st_size)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return all(list(pool.map(precompile, shared))) and all(list(pool.map(check, largest_first)))


def main(build_name: str, *names: str) -> int:
    build = Path(build_name).resolve()
    known = read_flags(build)
    files = [Path(name).resolve() for name in names]
    for file in files:
        if file not in known:
            sys.exit(f"Nothing builds {file}; add it to a meson.build, or install what that asks for")
    with tempfile.TemporaryDirectory() as scratch:
        return 0 if tidy(build, {file: known[file] for file in files}, Path(scratch)) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
