# SPDX-License-Identifier: BSD-3-Clause
weft_sources += files(
    'bootstrap.cpp',
    'coordinator.cpp',
    'environment.cpp',
    'join.cpp',
    'master.cpp',
    'member.cpp',
    'roster.cpp',
    'waiter.cpp',
)

# Only its headers are used: the library is loaded when a job needs it.
pmix = dependency('pmix', version: '>= 3', include_type: 'system', required: get_option('pmix'))
summary('Jobs under mpirun and srun', pmix.found() ? 'through PMIx' : 'no: libpmix-dev is missing')
weft_parts += static_library('weft-pmix', 'pmix.cpp',
    cpp_args: pmix.found() ? [] : '-DWEFT_WITHOUT_PMIX',
    dependencies: [fmt, pmix.partial_dependency(compile_args: true, includes: true)],
    gnu_symbol_visibility: 'inlineshidden',
    include_directories: '..',
    override_options: ['unity=off'],
    pic: true,
)
