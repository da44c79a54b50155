# SPDX-License-Identifier: BSD-3-Clause
weft_sources += files(
    'driver.cpp',
    'port.cpp',
    'stream.cpp',
)
