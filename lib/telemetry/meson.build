# SPDX-License-Identifier: BSD-3-Clause
weft_sources += files(
    'commands.cpp',
    'report_mailbox.cpp',
    'stats_walk.cpp',
    'totals.cpp',
    'waits.cpp',
    'worker_registry.cpp',
    'worker_stats.cpp',
)
