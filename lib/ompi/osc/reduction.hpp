// SPDX-License-Identifier: BSD-3-Clause
// MPI's predefined operators on its predefined types, and which of them Weft's atomics can do.
#pragma once

#include "ompi/osc/error.hpp"

#include <ompi/datatype/ompi_datatype.h>

namespace weft::ompi::osc {

struct Reduction {
    /// For the elements of which `type` is made. Throws unless they have the operator.
    Reduction(ompi_op_t *mpi_op, ompi_datatype_t *type);

    /// On packed elements, at any alignment.
    void apply(const std::byte *operands, std::span<std::byte> values) const;

    ompi_op_t *op;
    ompi_datatype_t *element;
    weft_operator atomic_op;
    /// Empty unless the processor updates such an element atomically.
    std::optional<weft_type> atomic_type;
};

} // namespace weft::ompi::osc
