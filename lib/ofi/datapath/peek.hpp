// SPDX-License-Identifier: BSD-3-Clause
// fi_trecvmsg on a message that waits: looking at it, claiming it, and receiving or dropping that.
#pragma once

#include "ofi/objects/endpoint.hpp"

#include <rdma/fi_tagged.h>

namespace weft::ofi {

constexpr std::uint64_t peek_flags = FI_PEEK | FI_CLAIM | FI_DISCARD;

ssize_t peek_or_claim(Endpoint &self, const fi_msg_tagged &message, std::uint64_t flags);

} // namespace weft::ofi
