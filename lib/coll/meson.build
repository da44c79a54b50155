# SPDX-License-Identifier: BSD-3-Clause
weft_sources += files(
    'abi.cpp',
    'algorithms.cpp',
    'call.cpp',
    'group.cpp',
    'groups.cpp',
    'reduction.cpp',
    'run.cpp',
)
