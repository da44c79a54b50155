# SPDX-License-Identifier: BSD-3-Clause
unit_tests += {
    'reliable': files(
        '../support/fabric.cpp',
        '../wire/packet.cpp',
        'bad_input.cpp',
        'congestion.cpp',
        'delivery.cpp',
        'handshake.cpp',
        'host.cpp',
        'liveness.cpp',
        'network.cpp',
        'path_mtu.cpp',
    ),
}
