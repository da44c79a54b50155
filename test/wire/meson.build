# SPDX-License-Identifier: BSD-3-Clause
test('wire',
    executable('test-wire', 'collectives.cpp', 'recorded.cpp', cpp_args: '-O0', dependencies: [test_main, core_dep]),
    env: {'WEFT_RECORDED_PACKETS': meson.current_source_dir() / 'recorded.txt'},
    suite: 'unit',
)
