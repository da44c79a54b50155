# SPDX-License-Identifier: BSD-3-Clause
beds += 'ethdev'
bed_sources += files('bed.cpp')
unit_tests += {'ethdev': files(
    'attached.cpp',
    'frame.cpp',
    'frames.cpp',
    'memif.cpp',
    'neighbours.cpp',
    'own_port.cpp',
    'port.cpp',
)}
