# SPDX-License-Identifier: BSD-3-Clause
test_main = declare_dependency(
    link_with: static_library('test-main', 'support/main.cpp', 'support/process.cpp', 'conformance/bed.cpp', 'conformance/node.cpp',
        include_directories: ['.', core_includes],
        dependencies: dependency('cunit'),
    ),
    include_directories: '.',
)

# One program for each entry, with the library's insides in view. Folders add theirs.
unit_tests = {
    'match': files('match/model.cpp'),
    'runtime': files('runtime/memory.cpp', 'runtime/options.cpp'),
    'proto': files('proto/bad_frames.cpp'),
    'endpoint': files('endpoint/api.cpp', 'endpoint/limits.cpp', 'endpoint/peer_table.cpp'),
    'shm': files('shm/host.cpp', 'shm/ring.cpp'),
    'shm-costs': files('shm/costs.cpp'),
}
# Further beds for the conformance suite, and the files that define them.
beds = []
bed_sources = []
subdir('reliable')
subdir('sim')
subdir('udp')
subdir('ethdev')

foreach name, sources : unit_tests
    program = executable('test-' + name, sources, dependencies: [test_main, core_dep])
    test(name, program, suite: 'unit', timeout: 240)
endforeach

subdir('conformance')
subdir('system')

microbenchmarks = executable('bench-parts', 'perf/parts.cpp',
    dependencies: [core_dep, dependency('benchmark')],
)
benchmark('parts', microbenchmarks, timeout: 120)
