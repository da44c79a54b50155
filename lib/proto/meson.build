# SPDX-License-Identifier: BSD-3-Clause
weft_sources += files(
    'credit.cpp',
    'dispatch.cpp',
    'failure.cpp',
    'grant.cpp',
    'message.cpp',
    'reassembly.cpp',
    'rendezvous.cpp',
    'segment.cpp',
    'send.cpp',
    'stash.cpp',
)
