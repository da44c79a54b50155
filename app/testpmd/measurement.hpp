// SPDX-License-Identifier: BSD-3-Clause
// One test: warm-up, then timed rounds.
#pragma once

#include "mode.hpp"
#include "session.hpp"
#include "test.hpp"

#include <chrono>
#include <optional>
#include <string>

namespace testpmd {

using Seconds = std::chrono::duration<double>;

struct Measurement {
    Test test;
    std::string driver = {};
    std::uint64_t count = 0; ///< Messages that the connector sent.
    Work work = {};
    Seconds elapsed = {};
    std::uint64_t errors = 0; ///< At either side, the warm-up included.
};

/// Plays one round of so many operations, and returns its time.
using Player = std::function<weft::Result<Seconds>(std::uint64_t count)>;

/// Adds to `total`. Without a count it measures for about a fifth of a second.
weft::Result<> run_rounds(Measurement &total, std::optional<std::uint64_t> count,
                          const Player &play);

/// That, as the connecting side.
weft::Result<Measurement> measure(Session &session, const Test &test,
                                  std::optional<std::uint64_t> count);

} // namespace testpmd
