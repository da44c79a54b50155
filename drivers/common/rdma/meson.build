# SPDX-License-Identifier: BSD-3-Clause
# What the verbs, mlx5 and efa drivers share.
ibverbs = dependency('libibverbs', version: '>= 1.14.44', include_type: 'system',
    required: get_option('rdma'),
)
if ibverbs.found()
    weft_deps += ibverbs
    weft_sources += files(
        'buffers.cpp',
        'card.cpp',
        'channel_life.cpp',
        'channel_memory.cpp',
        'completions.cpp',
        'copy.cpp',
        'link.cpp',
        'rc_copies.cpp',
        'rc_packets.cpp',
        'rc_restart.cpp',
        'rc_transport.cpp',
        'registry.cpp',
        'unmap_watch.cpp',
    )
endif
