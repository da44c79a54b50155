// SPDX-License-Identifier: BSD-3-Clause
// The match stage: from a link's packets to the protocols.
#pragma once

#include "link/link.hpp"

#include <span>

namespace weft::proto {

void dispatch(std::span<const link::Packet> burst);

} // namespace weft::proto
