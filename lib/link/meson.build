# SPDX-License-Identifier: BSD-3-Clause
weft_sources += files(
    'directory.cpp',
    'driver.cpp',
    'loopback.cpp',
)
