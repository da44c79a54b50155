// SPDX-License-Identifier: BSD-3-Clause
#include "reliable/directory.hpp"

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
    const auto added = by_pair_.emplace(std::piecewise_construct, std::tie(pair),
                                        std::tie(hub_, pair, path, offer));
    slots_[slot] = {offer.connection, &added->second};
    free_slots_.pop_back();
    return added->second;
}

void Directory::destroy(Connection &connection)
{
    const std::size_t slot = slot_of(connection.offer().connection);
    free_slots_.push_back(slot);
    slots_[slot] = {};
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
