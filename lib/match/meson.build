# SPDX-License-Identifier: BSD-3-Clause
weft_sources += files(
    'posted_queue.cpp',
    'unexpected_queue.cpp',
)
