// SPDX-License-Identifier: BSD-3-Clause
// A queue pair of a DPDK port as a port of the reliable layer: a small IPv4 host.
#pragma once

#include "ethdev/config.hpp"
#include "link/driver.hpp"
#include "reliable/port.hpp"

namespace weft::ethdev {

Result<std::unique_ptr<reliable::Port>> open_port(const Config &config, const link::Setup &setup);

} // namespace weft::ethdev
