# SPDX-License-Identifier: BSD-3-Clause
ompi_sources += files(
    'access.cpp',
    'accumulate.cpp',
    'active_target.cpp',
    'batch.cpp',
    'dynamic.cpp',
    'lock.cpp',
    'memory.cpp',
    'module.cpp',
    'notices.cpp',
    'passive_target.cpp',
    'reduction.cpp',
    'remote_buffer.cpp',
    'window.cpp',
)
ompi_stubs += {'mca_osc_weft': files('stub.c')}
