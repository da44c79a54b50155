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
    'coll': files('coll/reduction.cpp'),
    'match': files('match/model.cpp'),
    'runtime': files(
        'runtime/eal.cpp',
        'runtime/key_file.cpp',
        'runtime/memory.cpp',
        'runtime/options.cpp',
    ),
    'proto': files('proto/bad_frames.cpp'),
    'core': files(
        'core/api.cpp',
        'core/limits.cpp',
        'core/peer_memory.cpp',
        'core/peer_table.cpp',
    ),
    'shm': files(
        'shm/copy_method.cpp',
        'shm/copy.cpp',
        'shm/folder.cpp',
        'shm/host.cpp',
        'shm/layout.cpp',
        'shm/ring.cpp',
        'shm/window.cpp',
    ),
    'shm-costs': files('shm/costs.cpp'),
}
# The beds of the conformance suite, and the files that define further ones.
beds = ['shm', 'shm-no-cma', 'udp', 'tcp']
bed_sources = []
bed_deps = []
# For the few programs that need more than the others.
unit_test_deps = {}
unit_test_beds = {}
subdir('net')
subdir('sim')
subdir('udp')
subdir('ethdev')
subdir('nic')
subdir('rdma')
subdir('conformance')
subdir('progress')

# The library keeps the build's own level. Tests take longer to optimise than to run.
test_optimisation = {'g': ['-O0'], '2': ['-O1'], '3': ['-O1']}.get(get_option('optimization'), [])
# Their copies of a pool's inline functions must poison as the sanitized library's do.
test_arguments = test_optimisation + ['-DWEFT_CHECKED']
cunit = dependency('cunit')
test_main = declare_dependency(
    dependencies: cunit,
    include_directories: '.',
    link_with: static_library('test-main', support_sources,
        cpp_args: test_arguments,
        cpp_pch: precompiled,
        dependencies: [weft_deps, cunit],
        include_directories: core_includes,
        override_options: ['unity=off'], # A program takes only the parts that it uses.
    ),
)

bed_archive = static_library('beds', bed_sources,
    cpp_args: test_arguments,
    cpp_pch: precompiled,
    dependencies: weft_deps,
    include_directories: core_includes,
    override_options: ['unity=off'],
)

# All of each program but the library, so that sanitized/ can link it to another build of that.
test_parts = {}
test_programs = {}
unit_test_deps += {'conformance': [bed_deps, declare_dependency(link_whole: bed_archive)]}
foreach name, sources : unit_tests + {'conformance': conformance_sources}
    part = declare_dependency(
        dependencies: [test_main, unit_test_deps.get(name, [])],
        link_whole: static_library('tests-' + name, sources,
            build_by_default: false,
            cpp_args: test_arguments,
            cpp_pch: get_option('unity') == 'off' and sources.length() > 2 ? precompiled : [],
            dependencies: [weft_deps, cunit],
            include_directories: core_includes,
        ),
    )
    test_parts += {name: part}
    test_programs += {name: executable('test-' + name, dependencies: [part, core_dep])}
endforeach

# Long ones start first.
priorities = {'sim': 2, 'congestion': 1, 'multipath': 1, 'net': 1}
# The simulator's runs with many peers take as long as all its others.
many_peers = ['a_thousand_peers', 'sixty_four_senders']
test('sim-scale', test_programs['sim'], args: many_peers, suite: 'thorough', timeout: 400)
foreach name, _ : unit_tests
    test(name, test_programs[name],
        args: name == 'sim' ? ['-' + many_peers[0], '-' + many_peers[1]] : [],
        env: {'WEFT_TEST_BED': unit_test_beds.get(name, 'shm')},
        priority: priorities.get(name, 0),
        suite: 'unit',
        timeout: 400,
    )
endforeach

# These take as long as all the others together, and most of what they try is above the drivers.
scale_tests = ['beyond_4_gib', 'ten_thousand_clients', 'seventeen_processes', 'silent_for_seconds',
    'up_to_a_million']
all_but_scale_tests = []
foreach name : scale_tests
    all_but_scale_tests += '-' + name
endforeach
# What has to do with large messages, for the beds with the stages on another lcore.
staged_tests = [
    'sizes_around', 'truncates', 'vectors', 'pool_buffers', 'itself', 'half_there',
    'seeded_points', 'event_follows', 'multi_receive', 'level', 'lent_in_order',
    'a_sleeper_connects', 'between_threads', 'large_reductions', 'list', 'gives_both_buffers_back',
]

# Over TCP each kill takes a second to show, and the others differ little from beds that have it.
kills_only_if_thorough = ['tcp', 'ethdev', 'shm-no-cma', 'verbs-model', 'efa-model', 'efa-no-read-model']

# Every driver runs in `buildtools/check`, here or under sanitizers. `--thorough` has each bed in both.
only_if_thorough = ['shm', 'sim', 'mlx5-model', 'verbs-model', 'efa-no-read-model']
foreach bed : beds + ['shm-staged', 'udp-staged']
    left_out = all_but_scale_tests + (bed in kills_only_if_thorough ? ['-killed_at_seeded'] : [])
    test('conformance-' + bed, test_programs['conformance'],
        args: bed.endswith('-staged') ? staged_tests : left_out,
        env: {'WEFT_TEST_BED': bed},
        suite: bed in only_if_thorough ? 'thorough' : 'conformance',
        timeout: 400,
    )
endforeach
foreach bed : beds
    test('scale-' + bed, test_programs['conformance'],
        args: scale_tests + (bed in kills_only_if_thorough ? ['killed_at_seeded'] : []),
        env: {'WEFT_TEST_BED': bed},
        priority: 1,
        suite: bed == 'udp' ? 'conformance' : 'thorough',
        timeout: 600,
    )
endforeach

if libfabric.found()
    subdir('ofi')
endif
subdir('wire')
subdir('faults')
subdir('system')
subdir('soak')
if get_option('b_sanitize') == 'none'
    subdir('python')
endif
if get_option('sanitized_tests')
    subdir('sanitized')
endif
subdir('fuzz')

microbenchmarks = executable('bench-parts', 'perf/parts.cpp',
    dependencies: [core_dep, dependency('benchmark')],
)
benchmark('parts', microbenchmarks, timeout: 120)
benchmark('scale', executable('bench-scale', 'perf/scale.cpp', dependencies: weft_dep), timeout: 120)
# Its message takes 10 GiB, so it runs only by name.
executable('bench-growth', 'perf/growth.cpp', dependencies: weft_dep, build_by_default: false)
