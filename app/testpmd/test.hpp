// SPDX-License-Identifier: BSD-3-Clause
// What is measured. The connecting side chooses it, and the listener is told.
#pragma once

#include "text.hpp"

#include <cstdint>

namespace testpmd {

struct Mode;

/// What happens to a message's bytes. The values travel in orders.
enum class Handling : std::uint8_t { none = 0, touch = 1, verify = 2 };

struct Test {
    const Mode *mode = nullptr;
    std::uint64_t size = 0;
    std::uint64_t burst = 1;
    std::uint64_t depth = 0;
    bool pool = false;
    Handling handling = Handling::none;

    bool operator==(const Test &) const = default;
};

/// The values that a parameter may take, whether a user or a peer gives it.
struct Range {
    std::uint64_t least;
    std::uint64_t most;

    constexpr bool holds(std::uint64_t value) const { return least <= value && value <= most; }
};

constexpr Range size_range{0, 64 * gibi};
constexpr Range burst_range{1, kibi};
constexpr Range depth_range{0, mebi};
constexpr Range count_range{1, 1024 * gibi};

} // namespace testpmd
