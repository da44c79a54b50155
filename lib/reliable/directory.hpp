// SPDX-License-Identifier: BSD-3-Clause
// Owns a link's connections, and finds them: by id for each packet, by address for the rest.
#pragma once

#include "reliable/connection.hpp"

#include <map>
#include <set>
#include <vector>

namespace weft::reliable {

class Directory {
public:
    explicit Directory(Hub &hub) : hub_(hub) {}

    bool empty() const { return by_pair_.empty(); }
    std::size_t size() const { return by_pair_.size(); }

    /// Gives the offer its connection id.
    Connection &add(const Pair &pair, const Path &path, wire::Offer offer);
    /// Once, for one that is connecting.
    void establish(Connection &connection, const wire::Offer &peer, const Path &path);
    void destroy(Connection &connection);

    Connection *find(wire::ConnectionId id) const
    {
        const std::size_t slot = slot_of(id);
        return slot < slots_.size() && slots_[slot].id == id ? slots_[slot].connection : nullptr;
    }

    /// The one that the worker takes to join these endpoints.
    Connection *find(const Pair &pair);

    /// Their number never falls, and a connection keeps its slot.
    std::size_t slots() const { return slots_.size(); }
    /// Null if it is free.
    Connection *in_slot(std::size_t slot) const { return slots_[slot].connection; }

    /// Those that their peers know by this id.
    void for_each_known_as(wire::ConnectionId id, auto &&visit)
    {
        for (auto at = by_peers_id_.lower_bound({id, 0});
             at != by_peers_id_.end() && at->first == id; ++at)
            visit(*slots_[at->second].connection);
    }

    /// Those whose packets go to this IP address and UDP port.
    void for_each_towards(const Path &path, auto &&visit)
    {
        for (auto at = by_pair_.lower_bound({.ip = path.remote});
             at != by_pair_.end() && at->first.ip == path.remote; ++at) {
            if (at->second.comes_from_peer(path))
                visit(at->second);
        }
    }

private:
    // An id's low bits are its slot, so that a packet needs no search; the other 40 are random.
    static constexpr std::uint64_t slot_mask = (1 << 24) - 1;
    static std::size_t slot_of(wire::ConnectionId id)
    {
        return static_cast<std::uint64_t>(id) & slot_mask;
    }

    struct Slot {
        wire::ConnectionId id{};
        Connection *connection = nullptr;
    };

    Hub &hub_;
    std::multimap<Pair, Connection> by_pair_;
    std::set<std::pair<wire::ConnectionId, std::size_t>> by_peers_id_; ///< With their slots.
    std::vector<Slot> slots_{1}; ///< The first stays empty, so that no id is 0.
    std::vector<std::size_t> free_slots_;
};

} // namespace weft::reliable
