// SPDX-License-Identifier: BSD-3-Clause
// A pattern of traffic. A new one is a file, and a line in mode.cpp.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace testpmd {

class Traffic;

/// What a round amounts to, for turning its time into figures.
struct Work {
    std::uint64_t messages = 0; ///< Of the test's size, completed at either side.
    std::uint64_t steps = 0;    ///< `usec` is the mean time of one.
};

struct Mode {
    std::string_view name;
    std::string_view step; ///< What `usec` is the time of.
    bool echoes;           ///< The listener's messages have the test's size; if not, are empty.
    /// The two sides of a round in which the connector sends `count` messages. They leave nothing
    /// pending, or return false; then the traffic knows why.
    bool (*lead)(Traffic &traffic, std::uint64_t count);
    bool (*follow)(Traffic &traffic, std::uint64_t count);
    Work (*work)(std::uint64_t count, std::uint64_t burst);
};

extern const Mode pingpong_mode;
extern const Mode stream_mode;

std::span<const Mode *const> all_modes();
/// Null if there is none of that name.
const Mode *find_mode(std::string_view name);

} // namespace testpmd
