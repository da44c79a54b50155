# SPDX-License-Identifier: BSD-3-Clause
scripted_peer = executable('scripted-peer', 'scripted_peer.cpp', dependencies: weft_dep)

foreach name : ['testpmd', 'bad_input', 'processes', 'examples', 'compare', 'udp', 'ethdev']
    test(name, find_program('python3'),
        args: [files('runner.py'), 'test_' + name],
        env: {'WEFT_BUILD': meson.project_build_root(), 'PYTHONDONTWRITEBYTECODE': '1'},
        depends: [testpmd, examples, scripted_peer],
        suite: 'system',
        timeout: 240,
    )
endforeach

# Programs that others built cannot load a provider that was built with sanitizers.
if libfabric.found() and get_option('b_sanitize') == 'none'
    test('fi-pingpong', find_program('python3'),
        args: [files('runner.py'), 'test_fabric_tools'],
        env: {'WEFT_BUILD': meson.project_build_root(), 'PYTHONDONTWRITEBYTECODE': '1'},
        depends: provider,
        suite: 'ofi',
        timeout: 240,
    )
    foreach name, group : {'open-mpi': 'OpenMpi', 'mpi-two-hosts': 'TwoHosts', 'mpich': 'Mpich'}
        test(name, find_program('python3'),
            args: [files('runner.py'), 'test_mpi', group],
            env: {'WEFT_BUILD': meson.project_build_root(), 'PYTHONDONTWRITEBYTECODE': '1'},
            depends: [provider, ofi_test],
            is_parallel: group != 'OpenMpi',
            suite: 'mpi',
            timeout: 900,
        )
    endforeach
endif

# The tests compile it for each MPI. This gives the linter its flags.
open_mpi = dependency('ompi-c', include_type: 'system', required: false, disabler: true)
executable('mpi-checks', 'mpi_checks.c', build_by_default: false, dependencies: open_mpi)
