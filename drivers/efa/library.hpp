// SPDX-License-Identifier: BSD-3-Clause
// The set-up calls of libefa.
#pragma once

#include "common/rdma/handles.hpp"

#include <infiniband/efadv.h>

namespace weft::efa {

/// Both are there, or neither.
struct Library {
    Library()
    {
        const char *file = "libefa.so.1";
        rdma::load_symbol(file, query_device, "efadv_query_device", "EFA_1.1");
        rdma::load_symbol(file, create_qp, "efadv_create_qp_ex", "EFA_1.1");
    }

    decltype(&efadv_query_device) query_device;
    decltype(&efadv_create_qp_ex) create_qp;
};

} // namespace weft::efa
