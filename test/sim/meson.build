# SPDX-License-Identifier: BSD-3-Clause
simulation_sources = fabric_sources + files('simulation.cpp')

unit_tests += {
    'sim': simulation_sources + files(
        'cluster.cpp',
        'collectives.cpp',
        'faults.cpp',
        'identity.cpp',
        'injects.cpp',
        'machine.cpp',
        'paths.cpp',
        'scale.cpp',
        'scenario.cpp',
        'seeds.cpp',
        'traffic.cpp',
    ),
}

beds += 'sim'
bed_sources += simulation_sources + files('bed.cpp')
