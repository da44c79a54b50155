# SPDX-License-Identifier: BSD-3-Clause
support_sources = files(
    'conformance/bed.cpp',
    'conformance/node.cpp',
    'support/insides.cpp',
    'support/main.cpp',
    'support/process.cpp',
)
# Used by several folders.
fabric_sources = files('support/fabric.cpp')

# One program for each entry, with the library's insides in view. Folders add theirs.
unit_tests = {
    'match': files('match/model.cpp'),
    'runtime': files('runtime/memory.cpp', 'runtime/options.cpp'),
    'proto': files('proto/bad_frames.cpp'),
    'endpoint': files('endpoint/api.cpp', 'endpoint/limits.cpp', 'endpoint/peer_memory.cpp', 'endpoint/peer_table.cpp'),
    'shm': files('shm/host.cpp', 'shm/ring.cpp', 'shm/window.cpp'),
    'shm-costs': files('shm/costs.cpp'),
}
# The beds of the conformance suite, and the files that define further ones.
beds = ['shm', 'shm-no-cma', 'udp']
bed_sources = []
bed_deps = []
# For the few programs that need more than the others.
unit_test_deps = {}
unit_test_beds = {}
subdir('reliable')
subdir('sim')
subdir('udp')
subdir('ethdev')
subdir('nic')
subdir('rdma')
subdir('conformance')
subdir('lcores')

# The library keeps the build's own level. Tests take longer to optimise than to run.
test_optimisation = get_option('optimization') in ['2', '3'] ? ['-O1'] : []

# One target compiles them all, so that they share a precompiled header and none is compiled twice.
test_sources = support_sources + bed_sources
foreach name, sources : unit_tests
    foreach source : sources
        if source not in test_sources
            test_sources += source
        endif
    endforeach
endforeach
# The library keeps the build's own level. Tests take longer to optimise than to run.
test_optimisation = get_option('optimization') in ['2', '3'] ? ['-O1'] : []
test_objects = static_library('tests', test_sources,
    build_by_default: false,
    cpp_args: test_optimisation,
    cpp_pch: precompiled,
    dependencies: [weft_deps, dependency('cunit')],
    include_directories: core_includes,
    # Its objects go into different programs.
    override_options: ['unity=off'],
    pic: false,
)
test_main = declare_dependency(
    dependencies: dependency('cunit'),
    include_directories: '.',
    link_with: static_library('test-main', objects: test_objects.extract_objects(support_sources),
        pic: false,
    ),
)

# Long ones start first.
priorities = {'sim': 2, 'reliable': 1}
foreach name, sources : unit_tests
    program = executable('test-' + name,
        dependencies: [test_main, core_dep, unit_test_deps.get(name, [])],
        objects: test_objects.extract_objects(sources),
    )
    test(name, program,
        env: {'WEFT_TEST_BED': unit_test_beds.get(name, 'shm')},
        priority: priorities.get(name, 0),
        suite: 'unit',
        timeout: 400,
    )
endforeach

conformance = executable('test-conformance', conformance_sources,
    cpp_args: test_optimisation,
    cpp_pch: precompiled,
    dependencies: [test_main, core_dep, bed_deps],
    objects: test_objects.extract_objects(bed_sources),
)
foreach bed : beds
    test('conformance-' + bed, conformance,
        env: {'WEFT_TEST_BED': bed},
        suite: 'conformance',
        timeout: 400,
    )
endforeach
# What has to do with large messages, again with the stages on another lcore.
foreach bed : ['shm-staged', 'udp-staged']
    test('conformance-' + bed, conformance,
        args: [
            'sizes_around', 'truncates', 'vectors', 'pool_buffers', 'itself', 'half_there',
            'seeded_points', 'event_follows', 'multi_receive', 'level', 'lent_in_order',
            'a_sleeper_connects', 'changes_hands',
        ],
        env: {'WEFT_TEST_BED': bed},
        suite: 'conformance',
        timeout: 400,
    )
endforeach

if libfabric.found()
    subdir('ofi')
endif
subdir('system')

microbenchmarks = executable('bench-parts', 'perf/parts.cpp',
    dependencies: [core_dep, dependency('benchmark')],
)
benchmark('parts', microbenchmarks, timeout: 120)
benchmark('scale', executable('bench-scale', 'perf/scale.cpp', dependencies: weft_dep), timeout: 120)
