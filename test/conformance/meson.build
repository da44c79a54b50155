# SPDX-License-Identifier: BSD-3-Clause
conformance_sources = bed_sources + files(
    'flow.cpp',
    'matching.cpp',
    'messages.cpp',
    'peers.cpp',
    'processes.cpp',
)
