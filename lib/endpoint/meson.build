# SPDX-License-Identifier: BSD-3-Clause
weft_sources += files(
    'abi_endpoint.cpp',
    'abi_errors.cpp',
    'abi_runtime.cpp',
    'configuration.cpp',
    'endpoint.cpp',
    'pacer.cpp',
    'peer_table.cpp',
    'post.cpp',
    'worker.cpp',
    'worker_links.cpp',
)
