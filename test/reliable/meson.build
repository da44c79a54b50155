# SPDX-License-Identifier: BSD-3-Clause
host_sources = files('host.cpp')

unit_tests += {
    'reliable': fabric_sources + host_sources + files(
        '../wire/packet.cpp',
        'bad_input.cpp',
        'congestion.cpp',
        'delivery.cpp',
        'handshake.cpp',
        'liveness.cpp',
        'network.cpp',
        'path_mtu.cpp',
    ),
}
