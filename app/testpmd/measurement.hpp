// SPDX-License-Identifier: BSD-3-Clause
// What some rounds of one test came to.
#pragma once

#include "histogram.hpp"
#include "mode.hpp"
#include "test.hpp"

#include <string>

namespace testpmd {

struct Measurement {
    Test test;
    std::string driver = {};
    std::uint64_t count = 0; ///< Messages that the connector sent.
    Work work = {};
    Seconds elapsed = {};
    std::uint64_t errors = 0; ///< At either side, the warm-up included.
    Histogram trips = {};     ///< Whole round trips, in ticks of the TSC, if the mode times them.
};

} // namespace testpmd
