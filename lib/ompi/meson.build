# SPDX-License-Identifier: BSD-3-Clause
# Each component's folder adds its code to the module's sources, and its stub (see loader.h).
ompi_sources = files('errors.cpp', 'lost_peers.cpp', 'modex.cpp', 'progress.cpp')
ompi_stubs = {}
subdir('pml')
subdir('osc')

ompi_deps = [
    open_mpi,
    cpp.find_library('open-pal', dirs: open_mpi.get_variable('libdir')),
    open_mpi.version().version_compare('>= 5') ? dependency('pmix', include_type: 'system') : [],
]

# Open MPI's folder of components, under our prefix.
ompi_paths = {}
foreach name : ['prefix', 'pkglibdir']
    answer = run_command(ompi_info, '--parsable', '--path', name, check: true).stdout()
    ompi_paths += {name: answer.split(f'path:@name@:')[1].split('\n')[0]}
endforeach
ompi_folder = ('^' + ompi_paths['pkglibdir']).replace('^' + ompi_paths['prefix'] / '', '')
if ompi_folder.startswith('^')
    ompi_folder = get_option('libdir') / 'openmpi'
endif

ompi_exports = meson.current_source_dir() / 'exports.map'
ompi_component = [shared_library('weft-ompi', ompi_sources, frontend_sources,
    cpp_args: ['-DOMPI_SKIP_MPICXX', data_path_arguments],
    cpp_pch: precompiled,
    dependencies: [weft_deps, ompi_deps],
    gnu_symbol_visibility: 'inlineshidden',
    include_directories: core_includes,
    install: true,
    install_dir: ompi_folder,
    link_args: ['-Wl,--version-script=' + ompi_exports, '-Wl,-z,nodelete'],
    link_depends: ompi_exports,
    link_whole: core_archive,
)]
foreach name, stub : ompi_stubs
    ompi_component += shared_module(name, stub, 'loader.c',
        c_args: ['-D_GNU_SOURCE', version_arguments],
        dependencies: ompi_deps,
        gnu_symbol_visibility: 'hidden',
        include_directories: core_includes,
        install: true,
        install_dir: ompi_folder,
        name_prefix: '',
    )
endforeach
