# SPDX-License-Identifier: BSD-3-Clause
weft_sources += files(
    'address.cpp',
    'bell.cpp',
    'devargs.cpp',
    'eal.cpp',
    'eal_options.cpp',
    'host.cpp',
    'job_key.cpp',
    'job_ring.cpp',
    'lcore.cpp',
    'log.cpp',
    'mapping.cpp',
    'pool.cpp',
    'readings.cpp',
    'shared_pool.cpp',
    'telemetry_page.cpp',
    'text.cpp',
)
