# SPDX-License-Identifier: BSD-3-Clause
test('tsan-ofi', executable('test-ofi', dependencies: ofi_part, link_args: flags['tsan']),
    args: ['thread'],
    depends: shared_library('weft-fi', provider_sources,
        cpp_args: version_arguments,
        dependencies: [cores['tsan'], libfabric],
        link_args: provider_link_arguments,
    ),
    env: {'FI_PROVIDER_PATH': meson.current_build_dir()},
    suite: 'sanitized',
    timeout: 240,
)
