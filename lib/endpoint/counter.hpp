// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "endpoint/worker.hpp"

namespace weft::core {

struct Counter : proto::Tally {
    Worker &worker;
};

} // namespace weft::core
