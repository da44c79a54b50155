// SPDX-License-Identifier: BSD-3-Clause
// Owns a link's connections, and finds them: by id for each packet, and by peer for the rest.
#pragma once

#include "net/connection.hpp"

#include <set>

namespace weft::net {

/// One way to name the two endpoints that a connection joins.
struct Name {
    Ip ip;
    std::uint16_t port = 0;
    EndpointIndex remote{};
    EndpointIndex local{};

    auto operator<=>(const Name &) const = default;
};

/// A call that throws may leave a connection listed under more keys, which does no harm.
class ConnectionTable {
public:
    enum class Basis : bool {
        in_use,  ///< The connection's packets go there.
        claimed, ///< Its peer says that it listens there too.
    };

    explicit ConnectionTable(LinkState &link) : link_(link) {}

    bool empty() const { return count_ == 0; }
    std::size_t size() const { return count_; }

    /// Gives the connection its id.
    Connection &add(Connection::Origin origin);
    void destroy(Connection &connection);

    void add_name(const Connection &connection, const Ip &ip, std::uint16_t port, Basis basis);
    void set_worker(const Connection &connection, WorkerId worker);
    /// 0 until it is set.
    WorkerId worker_of(const Connection &connection) const;
    void set_peers_id(const Connection &connection, wire::ConnectionId id);

    Connection *find(wire::ConnectionId id) const
    {
        const std::size_t slot = slot_of(id);
        Connection *found = slot < slots_.size() ? in_slot(slot) : nullptr;
        return found && found->origin.id == id ? found : nullptr;
    }
    /// The one that the worker takes to join those endpoints, other than `except`. One that is
    /// still resolving comes last.
    Connection *find(WorkerId worker, EndpointIndex remote, EndpointIndex local,
                     const Connection *except = nullptr) const;

    /// Their number never falls, and a connection keeps its slot.
    std::size_t slots() const { return slots_.size(); }
    /// Null if it is free.
    Connection *in_slot(std::size_t slot) const { return slots_[slot].connection.get(); }

    void for_each_named(const Name &name, Basis basis, auto &&visit) const
    {
        for (auto at = by_name_.lower_bound({basis, name, 0});
             at != by_name_.end() && at->basis == basis && at->name == name; ++at)
            visit(*in_slot(at->slot));
    }
    void for_each_name_of(const Connection &connection, auto &&visit) const
    {
        for (const auto &entry : slots_[slot_of(connection.origin.id)].names)
            visit(entry->name);
    }
    /// Those whose packets go to this IP address and UDP port.
    void for_each_towards(const FourTuple &to, auto &&visit) const
    {
        for (auto at = by_name_.lower_bound({Basis::in_use, {to.remote, to.port}, 0});
             at != by_name_.end() && at->basis == Basis::in_use && at->name.ip == to.remote &&
             at->name.port == to.port;
             ++at)
            if (Connection &connection = *in_slot(at->slot); connection.tuple().has_same_remote(to))
                visit(connection);
    }
    /// Those that their peers know by this id.
    void for_each_known_as(wire::ConnectionId id, auto &&visit) const
    {
        for (auto at = by_peers_id_.lower_bound({id, 0});
             at != by_peers_id_.end() && at->first == id; ++at)
            visit(*in_slot(at->second));
    }

private:
    // An id's low bits are its slot, so that a packet needs no search; the other 40 are random.
    static constexpr std::uint64_t slot_mask = (1 << 24) - 1;
    static std::size_t slot_of(wire::ConnectionId id)
    {
        return static_cast<std::uint64_t>(id) & slot_mask;
    }

    struct NameEntry {
        Basis basis;
        Name name;
        std::size_t slot;

        auto operator<=>(const NameEntry &) const = default;
    };
    using WorkerEntry = std::tuple<WorkerId, EndpointIndex, EndpointIndex, std::size_t>;

    struct Slot {
        std::unique_ptr<Connection> connection;
        std::vector<std::set<NameEntry>::iterator> names;
        WorkerId worker{};
        wire::ConnectionId peers_id{};
    };

    LinkState &link_;
    std::set<NameEntry> by_name_;
    std::set<WorkerEntry> by_worker_;
    std::set<std::pair<wire::ConnectionId, std::size_t>> by_peers_id_;
    std::vector<Slot> slots_ = std::vector<Slot>(1); ///< The first stays empty, so that no id is 0.
    std::vector<std::size_t> free_slots_;
    std::size_t count_ = 0;
};

} // namespace weft::net
