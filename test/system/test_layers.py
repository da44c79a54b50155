# SPDX-License-Identifier: BSD-3-Clause
"""Includes run one way, and the check of that finds each kind of breach."""

import sys

from harness import ROOT, SystemTest

sys.path.insert(0, str(ROOT / "buildtools"))
import layers

SOUND = {
    "lib/weft/weft.h": "",
    "lib/weft/weft.hpp": "#include <weft/weft.h>",
    "lib/runtime/list.hpp": "#include <weft/weft.h>\n#include <vector>",
    "lib/runtime/pool.hpp": '#include "runtime/list.hpp"',
    "lib/link/link.hpp": '// Such as shm.\nconst char *remedy = "add --vdev=weft_shm0";',
    "lib/proto/send.hpp": '#include "link/link.hpp"',
    "lib/core/worker.hpp": '#include "proto/send.hpp"',
    "lib/proto/msg/receive.hpp": '#include "proto/send.hpp"',
    "lib/telemetry/waits.hpp": '#include "core/worker.hpp"',
    "drivers/shm/driver.cpp": '#include "shm/ring.hpp"\nlink::Registration registration;',
    "drivers/shm/ring.hpp": '#include "link/link.hpp"',
}
# A file, what it then holds, and a part of the complaint.
BREACHES = [
    ("lib/match/queue.cpp", '#include "proto/send.hpp"', "lib/match may not include lib/proto"),
    ("lib/proto/eager.cpp", '#include "../core/worker.hpp"', "may not include lib/core"),
    ("lib/proto/eager.cpp", "#include <weft/weft.hpp>", "may not include lib/weft/weft.hpp"),
    ("lib/proto/eager.cpp", '#include "support/test.hpp"', "may not include support/test.hpp"),
    ("lib/core/links.cpp", '#include "shm/ring.hpp"', "may not include drivers/shm"),
    ("drivers/udp/port.cpp", '#include "shm/ring.hpp"', "drivers/udp may not include drivers/shm"),
    ("drivers/udp/port.cpp", "#include <proto/send.hpp>", "may not include lib/proto"),
    ("lib/coll/run.cpp", '#include "core/worker.hpp"', "lib/coll may not include"),
    ("lib/core/worker.cpp", '#include "telemetry/waits.hpp"', "lib/core may not include lib/telemetry"),
    ("lib/proto/msg/eager.cpp", '#include "core/worker.hpp"', "lib/proto may not include lib/core"),
    ("lib/ofi/info.cpp", '#include "net/port.hpp"', "lib/ofi may not include"),
    ("app/testpmd/main.cpp", '#include "runtime/list.hpp"', "app/testpmd may not include"),
    ("examples/hello.c", '#include "runtime/list.hpp"', "examples may not include"),
    ("lib/weft/weft.h", '#include "runtime/pool.hpp"', "go round: lib/"),
    ("lib/runtime/list.hpp", '#include "runtime/pool.hpp"', "hpp -> lib/runtime/"),
    ("lib/link/loopback.cpp", '#include "proto/send.hpp"', "lib/link -> lib/proto"),
    ("lib/extra/more.cpp", "", "no place among the layers"),
    ("lib/proto/eager.cpp", 'bool local = driver == "shm";', 'names the driver "shm"'),
    ("lib/proto/eager.cpp", "shm::Ring ring;", "names the driver shm"),
]


class Layers(SystemTest):
    def complaints_about(self, files):
        root = self.scratch_directory()
        for name, text in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
        return "\n".join(layers.complaints_about(root))

    def test_the_includes_run_one_way(self):
        self.assertEqual(layers.complaints_about(ROOT), [])

    def test_each_kind_of_breach_is_found(self):
        self.assertEqual(self.complaints_about(SOUND), "")
        for name, text, complaint in BREACHES:
            with self.subTest(name=name, text=text):
                self.assertIn(complaint, self.complaints_about(SOUND | {name: text}))
