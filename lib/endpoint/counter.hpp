// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "endpoint/worker.hpp"

namespace weft::core {

struct Counter {
    Worker &worker;
    weft_counts counts{};
    std::size_t bindings = 0;
};

} // namespace weft::core
