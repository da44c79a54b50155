# SPDX-License-Identifier: BSD-3-Clause
if not has_rdma_tests
    subdir_done()
endif

fuzz_includes = [core_includes, include_directories('../../app/testpmd')]
# Apart, since these see the public weft::Address.
fuzz_testpmd_sources = files('commands.cpp')
foreach name : ['commands', 'control', 'mode', 'options', 'script', 'text']
    fuzz_testpmd_sources += files('../../app/testpmd' / name + '.cpp')
endforeach

# For buildtools/fuzz, which compiles everything with the flag that is looked for here.
for_libfuzzer = '-fsanitize=fuzzer-no-link' in get_option('cpp_args')

# What the two programs share.
fuzz_part = declare_dependency(
    dependencies: nic_model,
    link_args: ['-Wl,--wrap=getaddrinfo', '-Wl,--wrap=process_vm_writev'],
    link_whole: static_library('fuzz-targets',
        'addresses.cpp',
        'devargs.cpp',
        'ethernet.cpp',
        'interceptor.cpp',
        'jobs.cpp',
        'network.cpp',
        'packets.cpp',
        'rings.cpp',
        'sandbox.cpp',
        'scene.cpp',
        'setup.cpp',
        'streams.cpp',
        'user.cpp',
        build_by_default: false,
        cpp_args: for_libfuzzer ? [] : '-O0',
        dependencies: weft_deps,
        include_directories: [fuzz_includes, '..'],
    ),
)

executable('fuzz', fuzz_testpmd_sources, 'libfuzzer.cpp',
    build_by_default: for_libfuzzer,
    dependencies: [core_dep, fuzz_part],
    include_directories: fuzz_includes,
    link_args: '-fsanitize=fuzzer',
)

replay = executable('test-fuzz', fuzz_testpmd_sources, 'replay.cpp',
    build_by_default: get_option('sanitized_tests'),
    cpp_args: '-O0',
    dependencies: [get_option('sanitized_tests') ? cores['asan'] : core_dep, fuzz_part],
    include_directories: fuzz_includes,
)
if get_option('sanitized_tests')
    test('asan-fuzz', replay,
        args: meson.current_source_dir() / 'corpus',
        suite: 'sanitized',
        timeout: 400,
    )
endif
