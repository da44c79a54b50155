# SPDX-License-Identifier: BSD-3-Clause
weft_sources += files(
    'bounces.cpp',
    'driver.cpp',
    'port.cpp',
    'receiver.cpp',
    'routes.cpp',
    'sender.cpp',
    'socket.cpp',
)
