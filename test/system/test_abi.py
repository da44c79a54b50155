# SPDX-License-Identifier: BSD-3-Clause
"""The library keeps the recorded ABI, and the comparison tells a break from an addition."""

import shutil
import sys

from harness import BUILD, ROOT, SystemTest

sys.path.insert(0, str(ROOT / "buildtools"))
import abi

LIBRARY = BUILD / "libweft.so"
ROOM = "} weft_room;"
GROWN = ("} weft_worker_options;", "uint64_t more;\n} weft_worker_options;")
ADDITIONS = [
    GROWN,
    (ROOM, ROOM + "\nWEFT_API void weft_more(weft_room *room);\n#define WEFT_NEW (1ULL << 40)"),
    ("} weft_status;", "WEFT_ERR_NEW = -99,\n} weft_status;"),
]
# Each comes on top of the additions, which must not hide it. The report names the key.
BREAKS = {
    "weft_cq_close": [("WEFT_API weft_status weft_cq_close(weft_cq *cq);", "")],
    "weft_cq_open": [("weft_cq_open(weft_worker *worker,", "weft_cq_open(int worker,")],
    "WEFT_ERR_BUSY": [("WEFT_ERR_BUSY = -6", "WEFT_ERR_BUSY = -66")],
    "WEFT_OP_MAX": [("    WEFT_OP_MAX, ", "    WEFT_OP_NEW, WEFT_OP_MAX, ")],
    "WEFT_FENCE": [("WEFT_FENCE (1U << 7)", "WEFT_FENCE (1U << 31)")],
    "WEFT_MAIL": [("#define WEFT_MAIL ", "#define WEFT_POST ")],
    "lend_minimum": [
        ("size_t lend_limit;\n    size_t lend_minimum;", "size_t lend_minimum, lend_limit;"),
        ("} weft_endpoint_options;", "uint64_t more;\n} weft_endpoint_options;"),
    ],
    "in_old_padding": [("uint32_t number;", "uint32_t number, in_old_padding;")],
    "has_no_size_tag": [("} weft_completion;", "uint64_t has_no_size_tag;\n} weft_completion;")],
}
RELOAD = """
import _ctypes, ctypes, sys

for _ in range(2):
    weft = ctypes.CDLL(sys.argv[1])
    runtime, endpoint = ctypes.c_void_p(), ctypes.c_void_p()
    assert weft.weft_runtime_open(b"", ctypes.byref(runtime)) == 0
    assert weft.weft_endpoint_open(runtime, None, ctypes.byref(endpoint)) == 0
    assert weft.weft_endpoint_close(endpoint) == weft.weft_runtime_close(runtime) == 0
    _ctypes.dlclose(weft._handle)
    assert "libweft.so" in open("/proc/self/maps").read(), "EAL points into code that is gone"
"""


class Abi(SystemTest):
    def edited(self, edits):
        includes = self.scratch_directory()
        header = shutil.copytree(ROOT / "lib/weft", includes / "weft") / "weft.h"
        text = header.read_text()
        for old, new in edits:
            self.assertEqual(text.count(old), 1, old)
            text = text.replace(old, new)
        header.write_text(text)
        return includes

    def test_a_program_may_load_and_unload_the_library_again_and_again(self):
        self.assert_succeeded(self.execute(sys.executable, "-c", RELOAD, LIBRARY))

    def test_the_library_keeps_the_recorded_abi(self):
        outcome = self.execute(sys.executable, ROOT / "buildtools/abi.py", LIBRARY)
        self.assertEqual(outcome.status, 0, outcome.stdout + outcome.stderr)

    def test_additions_pass_and_each_kind_of_break_fails(self):
        today = abi.describe(LIBRARY, ROOT / "lib")
        self.assertEqual(abi.breaks(abi.describe(LIBRARY, self.edited(ADDITIONS)), today), "")
        for name, edits in BREAKS.items():
            with self.subTest(name):
                changed = abi.describe(LIBRARY, self.edited(ADDITIONS + edits))
                self.assertIn(name, abi.breaks(changed, today))

    def test_the_exports_must_be_the_headers_calls(self):
        self.assertEqual(
            abi.wrong_exports(LIBRARY, self.edited(ADDITIONS + BREAKS["weft_cq_close"])),
            "weft_cq_close is exported but in no header\nweft_more is not exported\n",
        )
