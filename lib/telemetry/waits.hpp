// SPDX-License-Identifier: BSD-3-Clause
// What is waiting, for what, and under which limit. All of it is derived when it is asked for.
#pragma once

#include "core/endpoint.hpp"

namespace weft::core {

class Waits {
public:
    /// Each row that it adds begins as `heading` does.
    Waits(StatsTable &rows, const StatsRow &heading) : rows_(rows), heading_(heading) {}

    void add(proto::Connection &connection, Instant now);
    void add(Endpoint &endpoint);
    void add(const proto::Engine &engine);
    StatsRow &add_not_polled();

    struct Cause {
        std::string waits_for;
        std::string limit = {};
    };

    /// A long list is not walked to its end.
    struct Count {
        std::size_t items;
        bool is_exact = true;
    };

private:
    StatsRow &add_row(std::string_view what, std::optional<Count> count, const Cause &cause);
    void add_outgoing(proto::Connection &connection);
    void add_incoming(proto::Connection &connection);
    void add_calls(Endpoint &endpoint);
    /// A row for each of the oldest runs of like entries in a matching queue, and one for the rest.
    void add_unmatched(Endpoint &endpoint, std::uint32_t space, std::string_view what,
                       const Cause &cause, auto &queue);

    StatsTable &rows_;
    const StatsRow &heading_;
};

} // namespace weft::core
