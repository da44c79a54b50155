# SPDX-License-Identifier: BSD-3-Clause
conformance = executable('test-conformance',
    'bed.cpp',
    'flow.cpp',
    'matching.cpp',
    'messages.cpp',
    'node.cpp',
    'peers.cpp',
    bed_sources,
    dependencies: [test_main, core_dep],
)

foreach bed : ['shm', 'shm-no-cma'] + beds
    test('conformance-' + bed, conformance,
        env: {'WEFT_TEST_BED': bed},
        suite: 'conformance',
        timeout: 400,
    )
endforeach
