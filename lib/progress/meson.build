# SPDX-License-Identifier: BSD-3-Clause
weft_sources += files(
    'launch.cpp',
    'progress_thread.cpp',
    'stage_lcore.cpp',
    'start.cpp',
)
