// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "core/worker.hpp"

namespace weft::core {

struct Counter : proto::RegionCounter {
    Worker &worker;
};

} // namespace weft::core
