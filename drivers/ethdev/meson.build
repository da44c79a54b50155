# SPDX-License-Identifier: BSD-3-Clause
weft_sources += files(
    'conduit.cpp',
    'config.cpp',
    'driver.cpp',
    'frame.cpp',
    'interrupts.cpp',
    'kernel.cpp',
    'memif.cpp',
    'neighbours.cpp',
    'nic.cpp',
    'port.cpp',
    'queue_pair.cpp',
    'switchboard.cpp',
)
