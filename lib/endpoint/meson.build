# SPDX-License-Identifier: BSD-3-Clause
weft_sources += files(
    'abi_endpoint.cpp',
    'abi_errors.cpp',
    'abi_memory.cpp',
    'abi_messages.cpp',
    'abi_runtime.cpp',
    'configuration.cpp',
    'endpoint.cpp',
    'pacer.cpp',
    'peer_table.cpp',
    'post_access.cpp',
    'post_recv.cpp',
    'post_send.cpp',
    'worker.cpp',
    'worker_links.cpp',
)
