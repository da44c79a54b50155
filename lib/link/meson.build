# SPDX-License-Identifier: BSD-3-Clause
weft_sources += files(
    'driver.cpp',
    'loopback.cpp',
    'region_table.cpp',
)
