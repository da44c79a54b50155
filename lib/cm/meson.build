# SPDX-License-Identifier: BSD-3-Clause
weft_sources += files(
    'cm_state.cpp',
    'listener.cpp',
)
