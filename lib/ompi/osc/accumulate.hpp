// SPDX-License-Identifier: BSD-3-Clause
// MPI's accumulates. An element is updated by one of Weft's atomics, or under the target's
// accumulate lock. Only its type and its address decide which, so all accumulates to one element
// exclude each other. They also keep their order: Weft's atomics do, and the locked way blocks.
#pragma once

#include "ompi/osc/access.hpp"

namespace weft::ompi::osc {

struct Accumulate {
    ompi_op_t *op;
    Buffer origin; ///< Not read for MPI_NO_OP.
    std::optional<Buffer> result = {};
    /// With MPI_REPLACE, for one element: the value that it must have to be replaced.
    const void *compare = nullptr;
};

void accumulate(Access &access, const Accumulate &call, const TargetBuffer &target);

} // namespace weft::ompi::osc
