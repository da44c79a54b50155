# SPDX-License-Identifier: BSD-3-Clause
conformance = executable('test-conformance',
    'flow.cpp',
    'matching.cpp',
    'messages.cpp',
    'peers.cpp',
    'processes.cpp',
    bed_sources,
    dependencies: [test_main, core_dep],
)

foreach bed : ['shm', 'shm-no-cma', 'udp'] + beds
    test('conformance-' + bed, conformance,
        env: {'WEFT_TEST_BED': bed},
        suite: 'conformance',
        timeout: 400,
    )
endforeach
