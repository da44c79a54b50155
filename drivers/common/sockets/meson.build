# SPDX-License-Identifier: BSD-3-Clause
# What the udp and tcp drivers share.
weft_sources += files(
    'address.cpp',
    'netlink.cpp',
    'routes.cpp',
)
