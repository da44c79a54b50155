// SPDX-License-Identifier: BSD-3-Clause
// One row of a report, as each layer adds to it. doc/telemetry.md explains the fields.
#pragma once

#include "runtime/clock.hpp"
#include "runtime/result.hpp"

#include <weft/telemetry.h>

#include <string>
#include <string_view>
#include <vector>

namespace weft {

struct StatsField {
    const char *name; ///< A literal: a report outlives its source.
    weft_field_kind kind;
    std::uint64_t value;
    std::string text;
};

struct StatsRow {
    StatsRow &count(const char *name, std::uint64_t value);
    StatsRow &level(const char *name, std::uint64_t value);
    StatsRow &milliseconds(const char *name, Duration value);
    /// Adds nothing if it is empty.
    StatsRow &text(const char *name, std::string_view value);

    std::uint64_t id = 0; ///< As in weft_row.
    std::vector<StatsField> fields = {};
};

using StatsTable = std::vector<StatsRow>;

// Rows on what the host offers.

StatsRow offered(std::string_view item, std::string_view detail);
/// It serves, but something is slower or smaller than it could be.
StatsRow limited(std::string_view item, std::string_view detail, std::string_view remedy);
StatsRow lacking(std::string_view item, std::string_view detail, std::string_view remedy);
/// From a message with a cause and a remedy.
StatsRow lacking(std::string_view item, const Error &error);

} // namespace weft
