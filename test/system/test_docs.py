# SPDX-License-Identifier: BSD-3-Clause
"""The manual's code compiles, and the generated reference is whole."""

import re

from harness import ROOT, SystemTest
from snippets import complaints_about

FLAWED_PAGE = """\
<!-- given: int count; -->
```c
weft_poll(weft_endpoint_cq(endpoint), room, count);
weft_shuffle(endpoint);
```

    weft_endpoint_close(endpoint);

```c
#include <weft/weft.h>
int main(void) { return weft_endpoint_close(endpoint); }
```
"""


class Docs(SystemTest):
    def test_the_code_in_every_page_compiles(self):
        pages = sorted([*ROOT.glob("*.md"), *ROOT.glob("doc/**/*.md")])
        if complaints := complaints_about(pages):
            self.fail(f'see "Code in the docs" in CONTRIBUTING.md\n{complaints}')

    def test_wrong_and_unfenced_code_is_named_by_its_line(self):
        page = self.scratch_directory() / "page.md"
        page.write_text(FLAWED_PAGE)
        lines = re.findall(r"page\.md:(\d+):(?:\d+: error| this looks)", complaints_about([page]))
        self.assertCountEqual(lines, ["4", "7", "11"])

    def test_each_link_leads_to_a_file_and_a_heading(self):
        for page in [*ROOT.glob("*.md"), *ROOT.glob("doc/**/*.md")]:
            prose = re.sub(r"(?s)```.*?```", "", page.read_text())
            for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
                target = page.parent / file if file else page
                self.assertTrue(target.exists(), f"{page.name}: {file}")
                headings = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor else [""]
                anchors = [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
                self.assertIn(anchor, anchors, f"{page.name}: {file}")

    def test_each_message_in_troubleshooting_is_in_the_source(self):
        files = [*ROOT.glob("lib/**/*.?pp"), *ROOT.glob("drivers/**/*.?pp")]
        source = re.sub(r'"\s+"', "", "".join(file.read_text() for file in files))
        cells = re.findall(r"(?m)^\| (`[^|]*)", (ROOT / "doc/troubleshooting.md").read_text())
        messages = re.findall(r"`(.*?)`", "".join(cells))
        self.assertGreater(len(messages), 30)
        for message in messages:
            # What varies lies within the statement.
            pattern = "[^;]*".join(map(re.escape, message.split("…")))
            self.assertTrue(re.search(pattern, source), f"no code says: {message}")

    def test_each_name_in_the_porting_tables_is_in_a_header(self):
        headers = "".join(header.read_text() for header in ROOT.glob("lib/weft/*.h"))
        named = re.findall(r"(?i)`(weft_\w+)`", (ROOT / "doc/porting.md").read_text())
        self.assertIn("weft_send", named)
        self.assertEqual(set(named) - set(re.findall(r"\w+", headers)), set())

    def test_each_feature_names_tests_that_exist(self):
        cells = re.findall(r"(?m)^\|.*\| (.*) \|$", (ROOT / "doc/features.md").read_text())
        self.assertGreater(len(cells), 30)
        for name in ", ".join(cell for cell in cells if cell != "Tests").split(", "):
            folder, _, test = name.strip("`").rpartition("/")
            files = (ROOT / "test" / (folder or "conformance")).glob("*p[py]")
            source = "".join(file.read_text() for file in files)
            self.assertTrue(f"TEST({test})" in source or f"def {test}(" in source, f"no test {name}")

    def test_the_reference_has_every_call_and_draws_no_warning(self):
        output = self.scratch_directory()
        settings = output / "Doxyfile"
        settings.write_text(f"@INCLUDE = doc/Doxyfile\nOUTPUT_DIRECTORY = {output}\n")
        self.assert_succeeded(self.execute("doxygen", settings, cwd=ROOT))
        index = "".join(page.read_text() for page in output.glob("html/globals_func*.html"))
        headers = "".join(header.read_text() for header in ROOT.glob("lib/weft/*.h"))
        calls = re.findall(r"^WEFT_API [^(]*?(\w+)\(", headers, re.MULTILINE)
        self.assertIn("weft_send", calls)
        self.assertEqual([call for call in calls if f"{call}()" not in index], [])
        self.assertTrue((output / "html/classweft_1_1Endpoint.html").exists())
