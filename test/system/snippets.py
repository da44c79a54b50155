# SPDX-License-Identifier: BSD-3-Clause
"""Finds the C and C++ in Markdown pages, and compiles it. CONTRIBUTING.md has the convention."""

import re
import subprocess
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from harness import ROOT

FENCE = re.compile(
    r"^(?: *<!-- given:(?P<given>(?:(?!-->).)*)-->\n+)?"
    r" *```(?P<language>[^\n]*)\n(?P<code>.*?)^ *```$",
    re.MULTILINE | re.DOTALL,
)
INDENTED = re.compile(r"(?<=\n\n)(?: {4}.*\n)+")
STATEMENT = re.compile(r"^ *#include |[)}\]]; *(//.*|/\*.*)?$", re.MULTILINE)

# A fragment leaves out what it does with its results.
WARNINGS = "-Wall -Wextra -Werror -Wno-unused -Wno-unused-result -Wno-return-type".split()


@dataclass(frozen=True)
class Language:
    compiler: tuple[str, ...]
    suffix: str
    function: str


LANGUAGES = {
    "c": Language(("cc", "-xc", "-std=gnu11"), "h", "int fragment_{}(void)"),
    "cpp": Language(("c++", "-xc++", "-std=c++20"), "hpp", "auto fragment_{}()"),
}


@dataclass(frozen=True)
class Snippet:
    page: Path
    line: int
    language: str
    given: str
    code: str

    def is_whole_file(self) -> bool:
        return "#include" in self.code

    def located(self) -> str:
        return f'\n#line {self.line} "{self.page}"\n{self.code}'


def line_at(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


def snippets_in(page: Path) -> Iterator[Snippet]:
    text = page.read_text()
    for block in FENCE.finditer(text):
        line = line_at(text, block.start("code"))
        code = textwrap.dedent(block["code"])
        yield Snippet(page, line, block["language"], block["given"] or "", code)
    prose = FENCE.sub(lambda block: "\n" * block[0].count("\n"), text)
    for block in INDENTED.finditer(prose):
        yield Snippet(page, line_at(prose, block.start()), "", "", block[0])


def unit_of(fragments: list[Snippet], language: Language) -> str:
    """All in one file, since the headers take most of the time."""
    headers = sorted((ROOT / "lib/weft").glob(f"*.{language.suffix}"))
    unit = "".join(f"#include <weft/{header.name}>\n" for header in headers)
    unit += f'#include "{ROOT}/test/docs/given.{language.suffix}"\n'
    for number, fragment in enumerate(fragments):
        unit += f'#line {fragment.line} "{fragment.page}, given"\n'
        # C has no namespaces, so there the given names are the function's own.
        opening = language.function.format(number) + " {"
        code = fragment.located()
        if fragment.language == "cpp":
            unit += f"namespace page_{number} {{ {fragment.given} {opening}{code}}}}}\n"
        else:
            unit += f"{opening} {fragment.given} {{{code}}}}}\n"
    return unit


def complaints_of_compiler(source: str, language: Language) -> str:
    dpdk = subprocess.check_output(["pkg-config", "--cflags", "libdpdk"], text=True)
    flags = [*WARNINGS, f"-I{ROOT}/lib", *re.sub(r"(^| )-I", " -isystem", dpdk).split()]
    command = [*language.compiler, *flags, "-fsyntax-only", "-"]
    return subprocess.run(command, input=source, capture_output=True, text=True).stderr


def complaints_about(pages: list[Path]) -> str:
    snippets = [snippet for page in pages for snippet in snippets_in(page)]
    complaints = "".join(
        f"{snippet.page}:{snippet.line}: this looks like code; fence it as c or cpp\n"
        for snippet in snippets
        if snippet.language in ("", "C", "c++", "C++") and STATEMENT.search(snippet.code)
    )
    for name, language in LANGUAGES.items():
        own = [snippet for snippet in snippets if snippet.language == name]
        sources = [snippet.located() for snippet in own if snippet.is_whole_file()]
        if fragments := [snippet for snippet in own if not snippet.is_whole_file()]:
            sources.append(unit_of(fragments, language))
        complaints += "".join(complaints_of_compiler(source, language) for source in sources)
    return complaints
