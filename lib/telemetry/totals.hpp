// SPDX-License-Identifier: BSD-3-Clause
// The counts of one connection, or of several together.
#pragma once

#include "runtime/stats.hpp"

#include <array>

namespace weft::proto {
struct Connection;
}

namespace weft::core {

class Totals {
public:
    static constexpr std::size_t size = 20;

    void add(const proto::Connection &connection);
    /// Without the levels.
    void add_counts(const proto::Connection &connection);
    void add(const Totals &other);
    void report(StatsRow &row) const;

private:
    std::array<std::uint64_t, size> values_{};
};

} // namespace weft::core
