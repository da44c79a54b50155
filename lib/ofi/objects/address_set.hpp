// SPDX-License-Identifier: BSD-3-Clause
// fi_av_set(3): some of an address vector's entries, in the order of a group's ranks.
#pragma once

#include "ofi/objects/address_vector.hpp"

#include <rdma/fi_collective.h>

namespace weft::ofi {

struct AddressSet : fid_av_set {
    using Handle = fid_av_set;
    static fi_ops base_operations;

    static int open(fid_av *handle, fi_av_set_attr *attributes, fid_av_set **set, void *context);

    Use<AddressVector> vector;
    std::vector<fi_addr_t> members;
};

} // namespace weft::ofi
