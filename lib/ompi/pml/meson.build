# SPDX-License-Identifier: BSD-3-Clause
ompi_sources += files(
    'buffer.cpp',
    'envelope.cpp',
    'module.cpp',
    'probe.cpp',
    'receive.cpp',
    'request.cpp',
    'send.cpp',
    'wait.cpp',
)
ompi_stubs += {'mca_pml_weft': files('stub.c')}
