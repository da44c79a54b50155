# SPDX-License-Identifier: BSD-3-Clause

# buildtools/compare builds these against the peers' own releases. This gives the linter their flags.
static_library('comparison',
    'arrivals.c', 'fabric_pair.c', 'fabric_peer.c', 'floor.c', 'mpi_pair.c', 'sweep/exchanges.c',
    'sweep/main.c', 'sweep/with_fabric.c', 'sweep/with_ucx.c', 'sweep/with_weft.c',
    build_by_default: false,
    c_args: '-D_GNU_SOURCE',
    dependencies: [weft_dep, open_mpi],
)
