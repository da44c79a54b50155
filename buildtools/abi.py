#!/usr/bin/env python3
# SPDX-License-Identifier: BSD-3-Clause
"""Compares the ABI of libweft.so with the recorded baseline, or records it.

A release build has no debug information, and libabigail sees no macros. So it is shown a small
stand-in for the library, made from the headers: a pointer to each call and to each type,
and an enumerator for each constant.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parent.parent
BASELINE = ROOT / "test/abi/libweft.abi"
PORTABLY = (
    "--no-architecture --no-corpus-path --no-comp-dir-path --no-elf-needed --no-show-locs "
    "--short-locs --type-id-style hash"
).split()


def output_of(*command: str | Path, cwd: Path | None = None) -> str:
    return subprocess.check_output(command, cwd=cwd, text=True)


def names(pattern: str, text: str) -> list[str]:
    return sorted(set(re.findall(pattern, text, re.MULTILINE)))


def declarations(includes: Path) -> str:
    headers = "".join(header.read_text() for header in sorted(includes.glob("weft/*.h")))
    return re.sub(r"/\*.*?\*/|//[^\n]*", "", headers, flags=re.DOTALL)


def calls_in(code: str) -> list[str]:
    return names(r"^WEFT_API\s[^(;]*?(\w+)\(", code)


def stand_in(includes: Path) -> str:
    code = declarations(includes)
    constants = names(r"^#define (WEFT_(?!API\b)\w+)[ \t]+[^\s\"]", code)
    constants += names(r"[{,]\s*(WEFT_\w+)(?=\s*[=,}])", code)
    types = names(r"^typedef (?:struct|union|enum) (weft_\w+) \{", code)
    lines = [
        *(f"#include <weft/{header.name}>" for header in sorted(includes.glob("weft/*.h"))),
        *(f"__typeof__({call}) *call_{call};" for call in calls_in(code)),
        *(f"{name} *type_{name};" for name in types),
        "enum constants { widest = 1LL << 62,",
        *(f"value_of_{name} = {name}," for name in constants),
        "} constants;",
    ]
    return "\n".join(lines) + "\n"


def describe(library: Path, includes: Path) -> str:
    (soname,) = names(r"SONAME\s+(\S+)", output_of("objdump", "-p", library))
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        (scratch / "abi.c").write_text(stand_in(includes))
        flags = ["-std=gnu11", "-g", "-shared", "-nostdlib", f"-Wl,-soname,{soname}"]
        output_of("gcc", *flags, "-I", includes, "abi.c", "-o", "abi.so", cwd=scratch)
        return output_of("abidw", *PORTABLY, scratch / "abi.so")


def without_growth(current: str, baseline: str) -> str:
    """Cuts each size-tagged structure back to its recorded size.

    libabigail's own suppression of members at the end would hide other changes to the structure.
    """
    sizes = {
        struct.attrib["name"]: struct.attrib["size-in-bits"]
        for struct in ElementTree.fromstring(baseline).iterfind(".//class-decl[@size-in-bits]")
        if struct.find("data-member[1]/var-decl[@name='size']") is not None
    }
    corpus = ElementTree.fromstring(current)
    for struct in corpus.iterfind(".//class-decl[@size-in-bits]"):
        size = sizes.get(struct.attrib["name"])
        if size and int(struct.attrib["size-in-bits"]) > int(size):
            struct.set("size-in-bits", size)
            for member in struct.findall("data-member"):
                if int(member.attrib["layout-offset-in-bits"]) >= int(size):
                    struct.remove(member)
    return ElementTree.tostring(corpus, encoding="unicode").replace('"', "'")


def breaks(current: str, baseline: str) -> str:
    """What a program that was built against `baseline` would notice. Empty if nothing."""
    with tempfile.TemporaryDirectory() as name:
        old, new = Path(name, "old.abi"), Path(name, "new.abi")
        old.write_text(baseline)
        new.write_text(without_growth(current, baseline))
        command = ["abidiff", "--no-default-suppression", "--no-added-syms", str(old), str(new)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode == 0:
        return ""
    return f"{done.stdout}{done.stderr}abidiff's status is {done.returncode}.\n"


def wrong_exports(library: Path, includes: Path) -> str:
    symbols = output_of("nm", "--dynamic", "--defined-only", library)
    exported = set(names(r"^\w+ [^A] ([^@\s]+)", symbols))  # An A is the name of a version.
    declared = set(calls_in(declarations(includes)))
    return "".join(
        f"{name} is {'exported but in no header' if name in exported else 'not exported'}\n"
        for name in sorted(exported ^ declared)
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path, help="such as build/libweft.so")
    parser.add_argument("--record", action="store_true", help="replace the baseline")
    arguments = parser.parse_args()
    if not arguments.library.is_file():
        parser.error(f"there is no {arguments.library}; build it first")

    if wrong := wrong_exports(arguments.library, ROOT / "lib"):
        sys.exit(f"{wrong}The library must export just the calls that lib/weft/*.h mark WEFT_API.")
    current = describe(arguments.library, ROOT / "lib")
    baseline = BASELINE.read_text() if BASELINE.exists() or not arguments.record else current
    if broken := breaks(current, baseline):
        print(f'{broken}This breaks programs that are built; see "The ABI" in CONTRIBUTING.md.')
    if arguments.record:
        BASELINE.write_text(current)
        print(f"Recorded {BASELINE.relative_to(ROOT)}")
        return 0
    if not broken and current != baseline:
        print("Compatible. To guard the additions too: ninja -C build record-abi")
    return 1 if broken else 0


if __name__ == "__main__":
    sys.exit(main())
