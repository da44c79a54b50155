# SPDX-License-Identifier: BSD-3-Clause
weft_sources += files(
    'address.cpp',
    'packet.cpp',
)
