# SPDX-License-Identifier: BSD-3-Clause
weft_sources += files(
    'abi.cpp',
    'algorithms.cpp',
    'call.cpp',
    'group.cpp',
    'groups.cpp',
    'outbox.cpp',
    'reduction.cpp',
    'run.cpp',
)
