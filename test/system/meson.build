# SPDX-License-Identifier: BSD-3-Clause
python = find_program('python3')
runner = files('runner.py')
system_env = {'WEFT_BUILD': meson.project_build_root(), 'PYTHONDONTWRITEBYTECODE': '1'}

scripted_peer = executable('scripted-peer', 'scripted_peer.cpp', dependencies: weft_dep)

# A test that depends on nothing would have Meson build everything.
nothing = custom_target(output: 'nothing', command: ['touch', '@OUTPUT@'])

foreach name, programs : {
    'bad_input': [testpmd, examples, scripted_peer],
    'compare': [testpmd],
    'containers': [testpmd],
    'docs': [nothing],
    'ethdev': [testpmd, examples],
    'examples': [testpmd, examples],
    'interactive': [testpmd],
    'layers': [nothing],
    'nic_survey': [testpmd],
    'paths': [testpmd],
    'processes': [testpmd],
    'testpmd': [testpmd],
    'udp': [testpmd, examples],
    'wireshark': [testpmd, examples],
}
    test(name, python,
        args: [runner, 'test_' + name],
        env: system_env,
        depends: programs,
        suite: 'system',
        timeout: 240,
    )
endforeach

# Debian's modules are for Debian's Python, which may not be the first on the PATH.
test('noise', find_program('/usr/bin/python3', 'python3'),
    args: [runner, 'test_noise'],
    env: system_env,
    depends: testpmd,
    suite: 'system',
    timeout: 240,
)

# Others' programs cannot link a library that was built with sanitizers.
if get_option('b_sanitize') == 'none'
    foreach name, arguments : {
        'abi': ['test_abi'],
        'install': ['test_install', 'Installed', 'Package'],
        'subproject': ['test_install', 'Subproject'],
    }
        test(name, python,
            args: [runner, arguments],
            env: system_env,
            depends: [installed, examples],
            priority: name == 'subproject' ? 1 : 0,
            suite: name == 'subproject' ? 'thorough' : 'system',
            timeout: 600,
        )
    endforeach
endif

# A sanitizer has needs of its own for address space, and valgrind cannot run one.
guest = executable('guest', 'guest.c', dependencies: [weft_dep, dependency('threads')])
if get_option('b_sanitize') == 'none'
    test('guest', python,
        args: [runner, 'test_guest'],
        env: system_env,
        depends: guest,
        suite: 'system',
        timeout: 240,
    )
endif

job_member = executable('job-member', 'job_member.c', dependencies: weft_dep)
jobs = {'jobs': ['OneHost', 'TwoHosts']} + (pmix.found() ? {'jobs-pmix': ['Pmix']} : {})
# Under ASan, 256 ranks take minutes to start on a few cores.
if get_option('b_sanitize') == 'none'
    jobs += {'jobs-large': ['Large']}
endif
foreach name, words : jobs
    test(name, python,
        args: [runner, 'test_jobs', words],
        env: system_env,
        depends: [job_member, testpmd, examples],
        suite: name == 'jobs-large' ? 'thorough' : 'system',
        timeout: 600,
    )
endforeach

watched = executable('watched', 'watched.c', dependencies: weft_dep)
test('telemetry', python,
    args: [runner, 'test_telemetry', 'Processes', 'Info'],
    env: system_env,
    depends: [watched, testpmd],
    suite: 'system',
    timeout: 240,
)

# Programs that others built cannot load a provider that was built with sanitizers.
if libfabric.found() and get_option('b_sanitize') == 'none'
    test('fi-pingpong', python,
        args: [runner, 'test_fabric_tools'],
        env: system_env,
        depends: provider,
        suite: 'ofi',
        timeout: 240,
    )
    test('mpi-telemetry', python,
        args: [runner, 'test_telemetry', 'Mpi'],
        env: system_env,
        depends: provider,
        suite: 'mpi',
        timeout: 240,
    )
    foreach name, group : {'ofi-open-mpi': 'OpenMpi', 'ofi-two-hosts': 'TwoHosts', 'mpich': 'Mpich'}
        test(name, python,
            args: [runner, 'test_mpi_provider', group],
            env: system_env,
            depends: [provider, ofi_test],
            suite: 'mpi',
            timeout: 900,
        )
    endforeach
endif

if has_ompi_component and get_option('b_sanitize') == 'none'
    mpi_messages = executable('mpi-messages', 'mpi_messages.c',
        c_args: '-D_DEFAULT_SOURCE',
        dependencies: [open_mpi, dependency('threads')],
        export_dynamic: true,
    )
    mpi_windows = executable('mpi-windows', 'mpi_windows.c', dependencies: [open_mpi, dependency('threads')])
    foreach name, arguments : {
        'mpi-applications': ['test_mpi', 'Applications'],
        'mpi-jobs': ['test_mpi', 'Failures', 'Selection', 'TwoJobs'],
        'mpi-messages': ['test_mpi', 'Messages'],
        'mpi-two-hosts': ['test_mpi', 'TwoHosts'],
        'mpi-windows': ['test_mpi_windows'],
    }
        test(name, python,
            args: [runner, arguments],
            env: system_env,
            depends: [ompi_component, mpi_messages, mpi_windows],
            is_parallel: name != 'mpi-applications',
            suite: 'mpi',
            timeout: 900,
        )
    endforeach
endif

# The tests compile it for each MPI. This one is for the linter and test/rdma/on-card.
mpi_checks = executable('mpi-checks', 'mpi_checks.c', dependencies: open_mpi)

# A sanitizer would take the emulator many minutes.
if get_option('b_sanitize') == 'none'
    foreach name, words : {
        'nic-virtio': ['virtio', 'Traffic'],
        'nic-virtio-thorough': ['virtio', 'Thorough'],
        'nic-e1000e': ['e1000e'],
        'nic-vmxnet3': ['vmxnet3'],
    }
        test(name, find_program('../../buildtools/guest/run'),
            args: ['--nics', words[0], '/usr/bin/python3', runner, 'test_nics', words.get(1, [])],
            env: system_env,
            depends: [testpmd, examples],
            priority: 3,
            suite: name == 'nic-virtio' ? 'system' : 'thorough',
            timeout: 1200,
        )
    endforeach
endif

if has_rdma_tests and libfabric.found() and get_option('b_sanitize') == 'none'
    test('rdma-hosts', python,
        args: [runner, 'test_rdma'],
        env: system_env,
        depends: [testpmd, nic_preload],
        suite: 'system',
        timeout: 240,
    )
    faulty_card = shared_library('faulty-card', 'faulty_card.c', c_args: '-D_DEFAULT_SOURCE')
    test('check', python,
        args: [runner, 'test_check'],
        env: system_env,
        depends: [testpmd, nic_preload, faulty_card],
        suite: 'system',
        timeout: 240,
    )
    foreach name, run : {'efa-direct': ['Quick', 'system'], 'conformance-efa-direct': ['Whole', 'thorough']}
        test(name, python,
            args: [runner, 'test_efa_direct', run[0]],
            env: system_env,
            depends: [test_programs['conformance'], test_programs['rdma']],
            suite: run[1],
            timeout: 600,
        )
    endforeach
    foreach suite, extent : {'system': ['--quick'], 'thorough': []}
        test('soft-roce' + ''.join(extent).substring(1), find_program('../../buildtools/guest/run'),
            args: [meson.project_source_root() / 'test/rdma/on-card', meson.project_build_root(), 'rxe0', extent],
            depends: [testpmd, provider, mpi_checks, test_programs['conformance'], test_programs['rdma']],
            priority: 3,
            suite: suite,
            timeout: 3600,
        )
    endforeach
endif
