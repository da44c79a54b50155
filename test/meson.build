# SPDX-License-Identifier: BSD-3-Clause
test_main = declare_dependency(
    link_with: static_library('test-main', 'support/main.cpp', 'support/process.cpp',
        include_directories: ['.', core_includes],
        dependencies: dependency('cunit'),
    ),
    include_directories: '.',
)

# One program for each entry, with the library's insides in view. Folders add theirs.
unit_tests = {}
# Further beds for the conformance suite, and the files that define them.
beds = []
bed_sources = []
subdir('reliable')
subdir('udp')

foreach name, sources : unit_tests
    program = executable('test-' + name, sources, dependencies: [test_main, core_dep])
    test(name, program, suite: 'unit', timeout: 240)
endforeach

subdir('conformance')
subdir('system')
