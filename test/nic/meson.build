# SPDX-License-Identifier: BSD-3-Clause
ibverbs = dependency('libibverbs', include_type: 'system', required: false)
mlx5dv = dependency('libmlx5', include_type: 'system', required: false)
efadv = dependency('libefa', include_type: 'system', required: false)
has_nic_model = ibverbs.found() and mlx5dv.found() and efadv.found()
if not has_nic_model
    subdir_done()
endif

# Together the files compile in a third of the time. clang-tidy needs each on its own.
nic_unity = get_option('b_pch') ? ['unity=on', 'unity_size=16'] : []
nic_deps = [ibverbs, mlx5dv, efadv, dependency('threads'), dependency('dl')]
nic_archive = static_library('nic',
    'commands.cpp',
    'efa.cpp',
    'fabric.cpp',
    'interpose.cpp',
    'kernel.cpp',
    'mlx5_connection.cpp',
    'mlx5_device.cpp',
    'mlx5_queues.cpp',
    'nic.cpp',
    'port.cpp',
    # Tests step it between their polls. ASan still sees its DMA, which goes through memmove.
    cpp_args: ['-O1', '-fno-sanitize=all'],
    dependencies: nic_deps,
    include_directories: '..',
    override_options: nic_unity,
    pic: true,
)
nic_model = declare_dependency(
    dependencies: nic_deps,
    include_directories: '..',
    # No library that is present at link time asks for these.
    link_args: '-Wl,--export-dynamic-symbol=__*xstat',
    link_whole: nic_archive,
)

nic_preload = shared_library('weft-nic', 'preload.cpp', dependencies: nic_model)

test('nic',
    executable('test-nic', 'tests.cpp', '../support/main.cpp', '../support/process.cpp',
        cpp_args: '-O0',
        dependencies: [nic_model, dependency('cunit')],
        include_directories: '../../lib',
        override_options: nic_unity,
    ),
    suite: 'unit',
)
