# SPDX-License-Identifier: BSD-3-Clause
conformance_sources = files(
    'atomics.cpp',
    'buffered.cpp',
    'completion.cpp',
    'failure.cpp',
    'flow.cpp',
    'liveness.cpp',
    'matching.cpp',
    'memory.cpp',
    'messages.cpp',
    'peers.cpp',
    'processes.cpp',
    'receives.cpp',
    'scale.cpp',
    'staged_beds.cpp',
    'threads.cpp',
    'waiting.cpp',
)
