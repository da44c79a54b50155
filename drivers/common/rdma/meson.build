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
        'card_choice.cpp',
        'channel_life.cpp',
        'channel_memory.cpp',
        'completions.cpp',
        'config.cpp',
        'copy.cpp',
        'driver.cpp',
        'exposed_buffer.cpp',
        'link.cpp',
        'qp_budget.cpp',
        'rc_copies.cpp',
        'rc_packets.cpp',
        'rc_parking.cpp',
        'rc_rail.cpp',
        'rc_restart.cpp',
        'rc_self_test.cpp',
        'rc_states.cpp',
        'rc_transport.cpp',
        'registry.cpp',
        'unmap_watch.cpp',
        'windows.cpp',
    )
endif
