# SPDX-License-Identifier: BSD-3-Clause
project('weft', 'c', 'cpp',
    version: '0.1.0',
    license: 'BSD-3-Clause',
    meson_version: '>= 1.0.0',
    default_options: ['buildtype=release', 'c_std=c11', 'cpp_std=c++20', 'warning_level=3',
        'unity=on', 'unity_size=20'], # Most of a file's time goes on its headers.
)

cpp = meson.get_compiler('cpp')
add_project_arguments('-Wshadow', '-Wconversion', language: ['c', 'cpp'])
if cpp.get_id() == 'gcc' and cpp.version().version_compare('< 13')
    # g++ 12 raises these falsely for "text" + std::string, and inside {fmt}'s buffers.
    add_project_arguments('-Wno-restrict', '-Wno-stringop-overflow', language: 'cpp')
endif
if cpp.get_id() == 'gcc' and get_option('b_sanitize') != 'none'
    # Under sanitizers g++ raises this falsely for an empty std::optional. Other builds keep it.
    add_project_arguments('-Wno-maybe-uninitialized', language: 'cpp')
endif
if cpp.get_id() == 'gcc' and get_option('b_sanitize') == 'thread'
    # It does not model fences. Ours order wake-ups and other processes, and no thread's data.
    add_project_arguments('-Wno-tsan', language: 'cpp')
endif
if get_option('buildtype') == 'release' and meson.version().version_compare('>= 1.4')
    # This Meson turns libstdc++'s checks on, which would test every index on the data path.
    add_project_arguments('-U_GLIBCXX_ASSERTIONS', language: 'cpp')
endif

# Assertions, and poisoned pool blocks. A user's debug build has neither.
if get_option('optimization') == 'g' or get_option('b_sanitize') != 'none'
    add_project_arguments('-DWEFT_CHECKED', language: 'cpp')
endif

# As system headers: DPDK's are C, and C++20 warns about them.
dpdk = dependency('libdpdk', version: '>= 22.11', include_type: 'system')
# For making an rte_intr_handle, which is stable from DPDK 23.11 on, and for rte_eth_dev_conf_get,
# the only way to learn how an application has set a port up.
add_project_arguments('-DALLOW_EXPERIMENTAL_API', language: 'cpp')

# As `cpp_pch`, it halves the time that a file takes. It pays from about four files on.
precompiled = meson.project_source_root() / 'buildtools/precompiled.hpp'

fmt = dependency('fmt', version: '>= 9', include_type: 'system')

# lib/ and drivers/ add to these.
weft_sources = []
weft_parts = [] # Archives whose sources need flags of their own.
weft_deps = [dpdk, dependency('numa'), dependency('libcrypto'), fmt, dependency('threads')]
cpp.has_header('valgrind/memcheck.h', required: true) # Only its header is used.
subdir('lib')
subdir('drivers')

# Pairing two fields in one wide load stalls when they were just stored one by one.
data_path_arguments = cpp.get_supported_arguments('-fno-tree-slp-vectorize')

# The library with its insides in view, for tests.
core_includes = include_directories('lib', 'drivers')
core_archive = static_library('weft-core', weft_sources,
    include_directories: core_includes,
    dependencies: weft_deps,
    cpp_args: data_path_arguments,
    cpp_pch: precompiled,
    gnu_symbol_visibility: 'inlineshidden',
    link_whole: weft_parts,
    # A subproject's default options do not reach these two.
    override_options: meson.is_subproject() ? ['unity=on', 'unity_size=20'] : [],
    pic: true,
)
core_dep = declare_dependency(
    link_whole: core_archive,
    include_directories: core_includes,
    dependencies: weft_deps,
)

if get_option('wheel') or (meson.is_subproject() and get_option('default_library') == 'static')
    weft_dep = declare_dependency(link_whole: core_archive, include_directories: 'lib')
else
    exports = meson.current_source_dir() / 'lib/exports.map'
    libweft = shared_library('weft',
        dependencies: weft_deps,
        install: true,
        # DPDK cannot forget a telemetry command, so a dlclose must leave the code in place.
        link_args: ['-Wl,--version-script=' + exports, '-Wl,-z,nodelete'],
        link_depends: exports,
        link_whole: core_archive,
        version: meson.project_version(),
    )
    weft_dep = declare_dependency(link_with: libweft, include_directories: 'lib')
endif

# Another project gets the library, and nothing else.
if meson.is_subproject()
    meson.override_dependency('weft', weft_dep)
    subdir_done()
endif

subdir('lib/python')
if get_option('wheel')
    subdir_done()
endif

# Nothing refers to a driver, so a linker would leave it in the archive. This has one member.
libweft_static = static_library('weft',
    custom_target('weft.o',
        command: [cpp.cmd_array(), '-r', '-nostdlib',
            '-Wl,--whole-archive', '@INPUT@', '-o', '@OUTPUT@'],
        input: core_archive,
        output: 'weft.o',
    ),
    install: true,
)
installed = [libweft, libweft_static]

# The plug-ins have a copy of the library inside, so that their calls cross into no other file.
subdir('lib/frontend')
version = meson.project_version().split('.')
version_arguments = ['-DWEFT_MAJOR_VERSION=' + version[0], '-DWEFT_MINOR_VERSION=' + version[1]]

libfabric = dependency('libfabric', version: '>= 1.17', include_type: 'system', required: false)
summary('libfabric provider', libfabric.found() ? 'libweft-fi.so' : 'no: libfabric-dev is missing')
if libfabric.found()
    subdir('lib/ofi')
    provider_sources += frontend_sources
    # EAL's threads outlive libfabric's dlclose.
    provider_link_arguments = ['-Wl,--version-script=' + provider_exports, '-Wl,-z,nodelete']
    provider = shared_library('weft-fi', provider_sources,
        cpp_args: [version_arguments, data_path_arguments],
        cpp_pch: precompiled,
        dependencies: [weft_deps, libfabric],
        gnu_symbol_visibility: 'inlineshidden',
        include_directories: 'lib',
        install: true,
        install_dir: get_option('libdir') / 'libfabric',
        link_args: provider_link_arguments,
        link_depends: provider_exports,
        link_whole: core_archive,
    )
    installed += provider
endif

open_mpi = dependency('ompi-c', include_type: 'system', required: false, disabler: true)
ompi_info = find_program('ompi_info', required: false)
# Open MPI installs its internal headers only if it is configured to.
has_ompi_component = false
if not is_disabler(open_mpi) and ompi_info.found()
    has_ompi_component = (open_mpi.version().substring(0, 4) in ['4.1.', '5.0.']
        and cpp.has_header('ompi/mca/pml/pml.h', dependencies: open_mpi))
endif
summary('Open MPI component', has_ompi_component
    ? 'mca_pml_weft.so' : 'no: the internal headers of Open MPI 4.1 or 5.0 (libopenmpi-dev) are missing')
if has_ompi_component
    subdir('lib/ompi')
    installed += ompi_component
    alias_target('weft-ompi-component', ompi_component)
endif

subdir('app/testpmd')
# Declared here, so that it lands at the top of the build tree. It asks DPDK for EAL's lcores.
testpmd = executable('weft-testpmd', testpmd_sources,
    cpp_args: '-DWEFT_VERSION="@0@"'.format(meson.project_version()),
    cpp_pch: precompiled,
    dependencies: [weft_dep, dpdk, fmt, dependency('jansson'), dependency('dl')],
    install: true,
    install_rpath: '$ORIGIN/..' / get_option('libdir'), # So that it runs from any prefix.
)
subdir('examples')
alias_target('weft-programs', testpmd, examples)

installed += testpmd
alias_target('weft-installed', installed)
install_subdir('lib/weft', install_dir: get_option('includedir'))
install_man('doc/weft-testpmd.1')
install_data('usertools/weft.lua', install_dir: get_option('libdir') / 'wireshark/plugins')

pkgconfig = import('pkgconfig')
summary_line = 'Poll-mode messaging on DPDK'
pkgconfig.generate(name: 'weft', description: summary_line, libraries: ['-L${libdir}', '-lweft'])
# A file of its own, or DPDK's headers and flags would be forced on users of the shared library.
pkgconfig.generate(name: 'weft-static',
    description: summary_line + ', linked statically',
    libraries: ['-L${libdir}', '-l:libweft.a', '-lstdc++', '-lm', weft_deps],
)

run_target('record-abi', command: [files('buildtools/abi.py'), '--record', libweft])

if get_option('tests')
    subdir('test')
    subdir('buildtools/comparison')
endif
