// SPDX-License-Identifier: BSD-3-Clause
#include "net/connection_table.hpp"

namespace weft::net {

Connection &ConnectionTable::add(Connection::Origin origin)
{
    if (free_slots_.empty()) {
        // So that destroy() cannot fail.
        free_slots_.reserve(std::bit_ceil(slots_.size()));
        slots_.emplace_back();
        free_slots_.push_back(slots_.size() - 1);
    }
    const std::size_t slot = free_slots_.back();
    origin.id = wire::ConnectionId{(link_.options.random() & ~slot_mask) | slot};
    slots_[slot].connection = std::make_unique<Connection>(link_, origin);
    free_slots_.pop_back();
    ++count_;
    return *in_slot(slot);
}

void ConnectionTable::destroy(Connection &connection)
{
    const std::size_t slot = slot_of(connection.origin.id);
    const Slot gone = std::exchange(slots_[slot], {});
    for (const auto &entry : gone.names)
        by_name_.erase(entry);
    by_worker_.erase({gone.worker, connection.origin.remote, connection.origin.local, slot});
    by_peers_id_.erase({gone.peers_id, slot});
    free_slots_.push_back(slot);
    --count_;
}

void ConnectionTable::add_name(const Connection &connection, const Ip &ip, std::uint16_t port,
                               Basis basis)
{
    const std::size_t slot = slot_of(connection.origin.id);
    auto &names = slots_[slot].names;
    names.reserve(names.size() + 1);
    if (const auto [entry, is_new] = by_name_.insert(
            {basis, {ip, port, connection.origin.remote, connection.origin.local}, slot});
        is_new)
        names.push_back(entry);
}

void ConnectionTable::set_worker(const Connection &connection, WorkerId worker)
{
    const Connection::Origin &origin = connection.origin;
    const std::size_t slot = slot_of(origin.id);
    if (by_worker_.emplace(worker, origin.remote, origin.local, slot).second &&
        slots_[slot].worker != worker)
        by_worker_.erase(
            {std::exchange(slots_[slot].worker, worker), origin.remote, origin.local, slot});
}

WorkerId ConnectionTable::worker_of(const Connection &connection) const
{
    return slots_[slot_of(connection.origin.id)].worker;
}

void ConnectionTable::set_peers_id(const Connection &connection, wire::ConnectionId id)
{
    const std::size_t slot = slot_of(connection.origin.id);
    if (by_peers_id_.emplace(id, slot).second && slots_[slot].peers_id != id)
        by_peers_id_.erase({std::exchange(slots_[slot].peers_id, id), slot});
}

Connection *ConnectionTable::find(WorkerId worker, EndpointIndex remote, EndpointIndex local,
                                  const Connection *except) const
{
    Connection *found = nullptr;
    for (auto at = by_worker_.lower_bound({worker, remote, local, 0});
         at != by_worker_.end() && *at < WorkerEntry{worker, remote, local, SIZE_MAX}; ++at) {
        Connection *connection = in_slot(std::get<3>(*at));
        if (connection != except && connection->state() <= Connection::State::failing &&
            (!found || found->state() == Connection::State::resolving))
            found = connection;
    }
    return found;
}

} // namespace weft::net
