// SPDX-License-Identifier: BSD-3-Clause
// libmlx5 makes the queues, and then only rings.hpp touches them.
#pragma once

#include "common/rdma/rc_queues.hpp"

namespace weft::mlx5 {

Result<std::unique_ptr<rdma::Queues>> make_queues(const rdma::Card &card,
                                                  const rdma::SharedQueues &shared);

} // namespace weft::mlx5
