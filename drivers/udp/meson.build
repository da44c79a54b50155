# SPDX-License-Identifier: BSD-3-Clause
weft_sources += files(
    'driver.cpp',
    'icmp_errors.cpp',
    'port.cpp',
    'receiver.cpp',
    'sender.cpp',
    'socket.cpp',
)
