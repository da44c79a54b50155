// SPDX-License-Identifier: BSD-3-Clause
// The data path through libibverbs' own calls, for any card.
#pragma once

#include "common/rdma/rc_queues.hpp"

namespace weft::verbs {

Result<std::unique_ptr<rdma::Queues>> make_queues(const rdma::Card &card,
                                                  const rdma::SharedQueues &shared);

} // namespace weft::verbs
