// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "target.hpp"

namespace weft::fuzz {

/// One frame of Ethernet with ARP, IPv4, ICMP or UDP, as drivers/ethdev reads and answers it.
void fuzz_ethernet(Input input);

} // namespace weft::fuzz
