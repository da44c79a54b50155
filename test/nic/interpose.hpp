// SPDX-License-Identifier: BSD-3-Clause
// Stands between rdma-core and the C library, for the cards' device nodes and nothing else.
#pragma once

#include "nic/port.hpp"

namespace weft::nic {

/// These appear as /dev/infiniband/uverbs0 and so on.
void show_device_nodes(std::span<const Card> cards);

void claim_copy_on_fork(bool claim);

} // namespace weft::nic
