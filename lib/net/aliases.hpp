// SPDX-License-Identifier: BSD-3-Clause
// A host with several addresses may be named by any of them. Until a hello has shown which worker
// has a name, the connections that may lead to the same one send nothing new. That keeps one order
// of messages under all of a peer's names. A peer's claim to a name is only a reason to wait.
#pragma once

#include "net/connection_table.hpp"

namespace weft::net {

class Aliases {
public:
    /// A name that has not answered by then is taken for another worker's.
    static constexpr Duration longest_wait = std::chrono::seconds(1);

    Aliases(LinkState &link, const ConnectionTable &table) : link_(link), table_(table) {}

    /// Whether this side has just asked who has the name.
    bool is_unresolved(const Name &name) const
    {
        bool found = false;
        table_.for_each_named(name, ConnectionTable::Basis::in_use, [&](const Connection &each) {
            found |= each.state() == Connection::State::resolving && each.attempt &&
                     link_.clock.now() < each.attempt->began + longest_wait;
        });
        return found;
    }

    /// Pauses an established connection, or lets it go on.
    void review(Connection &connection)
    {
        bool pauses = false;
        table_.for_each_name_of(connection,
                                [&](const Name &name) { pauses |= is_unresolved(name); });
        if (connection.state() != Connection::State::established ||
            pauses == link_.paused.is_listed(connection))
            return;
        pauses ? link_.paused.push_back(connection) : link_.paused.remove(connection);
        link_.events.paused(connection, pauses);
    }

    void review_named(const Name &name)
    {
        for (const auto basis : {ConnectionTable::Basis::in_use, ConnectionTable::Basis::claimed})
            table_.for_each_named(name, basis, [this](Connection &each) { review(each); });
    }

    void review_paused()
    {
        for (Connection &connection : link_.paused)
            review(connection);
    }

private:
    LinkState &link_;
    const ConnectionTable &table_;
};

} // namespace weft::net
