// SPDX-License-Identifier: BSD-3-Clause
#include "reliable/directory.hpp"

#include "runtime/unwinding.hpp"

#include <algorithm>
#include <bit>

namespace weft::reliable {

Connection &Directory::add(const Pair &pair, const Path &path, wire::Offer offer)
{
    if (free_slots_.empty()) {
        // So that neither the rest of this nor destroy() can fail half-way.
        free_slots_.reserve(std::bit_ceil(slots_.size()));
        slots_.emplace_back();
        free_slots_.push_back(slots_.size() - 1);
    }
    const std::size_t slot = free_slots_.back();
    offer.connection = wire::ConnectionId{(hub_.options.random() & ~slot_mask) | slot};
    const auto listed = by_peers_id_.emplace(wire::ConnectionId{}, slot).first;
    ScopeGuard unlist([&] { by_peers_id_.erase(listed); });
    const auto added = by_pair_.emplace(std::piecewise_construct, std::tie(pair),
                                        std::tie(hub_, pair, path, offer));
    unlist.keep();
    slots_[slot] = {offer.connection, &added->second};
    free_slots_.pop_back();
    return added->second;
}

void Directory::establish(Connection &connection, const wire::Offer &peer, const Path &path)
{
    auto entry = by_peers_id_.extract({{}, slot_of(connection.offer().connection)});
    entry.value().first = peer.connection;
    by_peers_id_.insert(std::move(entry));
    connection.establish(peer, path);
}

void Directory::destroy(Connection &connection)
{
    const std::size_t slot = slot_of(connection.offer().connection);
    free_slots_.push_back(slot);
    slots_[slot] = {};
    by_peers_id_.erase({connection.peer().connection, slot});
    auto at = by_pair_.lower_bound(connection.pair());
    while (&at->second != &connection)
        ++at;
    by_pair_.erase(at);
}

Connection *Directory::find(const Pair &pair)
{
    for (auto [at, end] = by_pair_.equal_range(pair); at != end; ++at) {
        const Connection::State state = at->second.state();
        if (state != Connection::State::closing && state != Connection::State::over)
            return &at->second;
    }
    return nullptr;
}

} // namespace weft::reliable
