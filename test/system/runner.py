# SPDX-License-Identifier: BSD-3-Clause
"""runner.py MODULE [CLASS...] [PART...]: runs a module beside it, and ends with a line of counts.

A CLASS starts with a capital. Any other word chooses the tests whose names contain it.

WEFT_BUILD names the build tree whose programs are tested.
"""

import sys
import unittest


def main(module: str, *words: str) -> int:
    names = [f"{module}.{word}" for word in words if word[0].isupper()] or [module]
    loader = unittest.TestLoader()
    loader.testNamePatterns = [f"*{word}*" for word in words if not word[0].isupper()] or None
    suite = loader.loadTestsFromNames(names)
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
