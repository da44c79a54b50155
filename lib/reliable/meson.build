# SPDX-License-Identifier: BSD-3-Clause
weft_sources += files(
    'congestion.cpp',
    'connection_life.cpp',
    'connection_receive.cpp',
    'connection_send.cpp',
    'cookies.cpp',
    'datagrams.cpp',
    'directory.cpp',
    'gateway.cpp',
    'handshake.cpp',
    'link.cpp',
    'path_mtu.cpp',
    'receive_window.cpp',
    'reports.cpp',
    'send_window.cpp',
)
