# SPDX-License-Identifier: BSD-3-Clause
"""runner.py MODULE [TEST...]: runs one of the modules beside it, and ends with a line of counts.

WEFT_BUILD names the build tree whose programs are tested.
"""

import sys
import unittest


def main(module: str, *tests: str) -> int:
    names = [f"{module}.{test}" for test in tests] or [module]
    suite = unittest.defaultTestLoader.loadTestsFromNames(names)
    result = unittest.TextTestRunner(sys.stdout, verbosity=2).run(suite)
    for test, reason in result.skipped:
        print(f"{test.id()} SKIPPED ({reason})")
    # A test counts once, however many of its subtests failed.
    failed = {getattr(test, "test_case", test).id() for test, _ in result.failures + result.errors}
    skipped = len(result.skipped)
    passed = result.testsRun - len(failed) - skipped
    print(f"{passed} passed, {len(failed)} failed, {skipped} skipped")
    return 0 if result.wasSuccessful() and result.testsRun > 0 else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
