# SPDX-License-Identifier: BSD-3-Clause
host_sources = files('host.cpp')
network_sources = fabric_sources + host_sources + files('network.cpp')

unit_tests += {
    'net': network_sources + files(
        '../wire/packet.cpp',
        'bad_input.cpp',
        'delivery.cpp',
        'encryption.cpp',
        'handshake.cpp',
        'identity.cpp',
        'limits.cpp',
        'liveness.cpp',
        'path_mtu.cpp',
    ),
    'multipath': network_sources + files('failover.cpp', 'striping.cpp'),
    'congestion': network_sources + files('congestion.cpp'),
}
