// SPDX-License-Identifier: BSD-3-Clause
// An endpoint's connections: making them, watching them, and what their end brings.
#include "core/endpoint.hpp"
#include "core/last_error.hpp"
#include "link/silence.hpp"
#include "proto/failure.hpp"
#include "runtime/log.hpp"
#include "runtime/unwinding.hpp"

namespace weft::core {
namespace {

using proto::Connection;

const Log log("endpoint");

std::uint64_t operations_so_far(const Connection &connection)
{
    const auto &sent = connection.sent;
    return sent.unanswered() + sent.read + sent.rma + sent.atomics + connection.received;
}

} // namespace

Status Endpoint::connect(PeerId peer)
{
    return restriction_ ? dial(peer) : refuse(restriction_.error());
}

Status Endpoint::adopt(PeerId peer, auto &&open)
{
    Undo release([&] { worker.runtime.peers.release(peer); });
    if (slot_of(peer) >= routes.size())
        routes.resize(slot_of(peer) + 1);
    auto made = std::make_unique<Connection>(scope(), peer);
    made->serial = worker.connections_opened++;
    made->liveness.active_at = worker.runtime.clock->now();
    worker.connections.emplace_hint(worker.connections.end(), made->serial, &*made);
    Undo withdraw([&] { worker.connections.erase(made->serial); });
    Result<OpenChannel> opened = open();
    if (!opened)
        return refuse(opened.error());
    withdraw.keep();
    release.keep();

    Connection *connection = made.release();
    connection->use(std::move(opened->channel), opened->device->driver.c_str(),
                    opened->device->thresholds);
    connection->why = opened->why;
    // A peer that chose another link to reach us has two connections. Each side sends on one, and
    // the spare stands behind it in the list.
    if (proto::Route &route = routes[slot_of(peer)]; route.connection) {
        connections_.insert_after(route.connection, *connection);
    } else {
        connections_.push_back(*connection);
        route = {&worker.runtime.peers.usable(peer), connection, route.reported, 0,
                 route.has_failures};
    }
    if (!restriction_)
        bar(peer);
    for (const std::unique_ptr<InternalProtocol> &each : protocols_)
        if (each)
            each->peer_connected(peer);
    return WEFT_OK;
}

Status Endpoint::dial(PeerId peer) noexcept
try {
    if (closing)
        return refuse({WEFT_ERR_INVALID, "the endpoint is being closed; open another"});
    PeerTable &peers = worker.runtime.peers;
    const Result<Address> remote = peers.hold(peer);
    if (!remote)
        return refuse(remote.error());
    if (route_to(peer)) { // Another thread has just added it again.
        peers.release(peer);
        return WEFT_OK;
    }
    return adopt(peer, [&] { return worker.connect(context_, *remote); });
} catch (const std::bad_alloc &shortage) {
    return refuse(shortage);
}

void Endpoint::accept(OpenChannel opened, const Address &sender)
{
    log.debug(to_string(sender), " connected over ", opened.device->driver);
    adopt(worker.runtime.peers.hold(sender), [&] { return std::move(opened); });
}

void Endpoint::bar(PeerId peer)
{
    if (connection_to(peer))
        routes[slot_of(peer)].usable = &no_peer;
}

void Endpoint::unbar(PeerId peer)
{
    if (connection_to(peer))
        routes[slot_of(peer)].usable = &worker.runtime.peers.usable(peer);
}

void Endpoint::keep_only(PeerId peer)
{
    stop_listening();
    for (Connection &connection : connections_)
        if (connection.peer != peer)
            proto::fail(connection,
                        make_error(WEFT_ERR_CANCELED, "this side has ended the connection"));
    unbar(peer);
}

void Endpoint::stop_listening()
{
    if (std::exchange(listens_, false))
        worker.stop_listening(context_);
}

void Endpoint::disconnected(Connection &connection, const Error &error)
{
    worker.runtime.peers.note_failure(connection.peer, error);
    // Sends that fail report that themselves, unless no one is left to read it.
    if (!proto::confirm_delivery(connection) || (closing && has_unfinished_sends(connection)))
        note_undelivered(connection, error);
    // Its sender may count them as sent, and no receive need be waiting for them.
    const bool drops_messages = error.status == WEFT_ERR_RESOURCE && connection.received != 0;
    if (drops_messages)
        note_loss("from ", connection.peer, error);
    if_memory_allows([&] {
        std::string words = concat(name_of(connection.peer), ": ", error.message);
        drops_messages ? log.warning("messages may be lost from ", words) : log.info(words);
        worker.monitor->note_failure(connection, std::move(words));
    });

    proto::Route &route = routes[slot_of(connection.peer)];
    if (route.connection != &connection)
        return;
    for (Connection *other = connections_.after(connection);
         other && other->peer == connection.peer; other = connections_.after(*other)) {
        if (!other->failed()) {
            route.connection = other;
            return;
        }
    }
    if (route.directed != 0)
        fail_posted(error.status, connection.peer);
    // Failing to reach a peer that is known to be gone is no news.
    const bool known = route.reported == connection.peer && error.status == WEFT_ERR_UNREACHABLE;
    connection.owes_event = peer_events_ && !closing && !known && restriction_;
    route = {.reported = connection.peer, .has_failures = route.has_failures};
    for (const std::unique_ptr<InternalProtocol> &each : protocols_)
        if (each) // Otherwise it finds out when it next needs the peer.
            if_memory_allows([&] { each->peer_failed(connection.peer, error); });
}

void Endpoint::refused_by(Connection &connection)
{
    const Error cause = make_error(WEFT_ERR_PEER_GONE, "it closed without receiving the message");
    worker.runtime.peers.note_failure(connection.peer, cause);
    if (closing)
        note_undelivered(connection, cause);
}

void Endpoint::note_undelivered(const Connection &connection, const Error &cause)
{
    note_loss("to ", connection.peer, cause);
}

void Endpoint::note_loss(const char *direction, PeerId peer, const Error &cause)
{
    if (!undelivered_)
        return;
    std::string name = "a peer";
    if_memory_allows([&] { name = name_of(peer); });
    undelivered_ = make_error(WEFT_ERR_UNDELIVERED, "messages ", direction, name,
                              " may not have arrived: ", cause.message);
}

void Endpoint::forget(Connection &connection)
{
    const std::unique_ptr<Connection> owned(&connection);
    connections_.remove(connection);
    worker.runtime.peers.release(connection.peer);
    worker.connections.erase(connection.serial);
    WEFT_ASSERT(connection.stats.held == 0 && connection.jobs == 0);
    worker.monitor->forget(connection);
}

void Endpoint::check_liveness(Instant now)
{
    for (const std::unique_ptr<InternalProtocol> &each : protocols_)
        if (each)
            each->check_liveness(now);
}

void Endpoint::check_liveness(Connection &connection, Instant now) const
{
    if (connection.failed())
        return;
    const bool awaits_sole_peer =
        !listens_ && (receives_pending != 0 || receiver->has_posted_for_users());
    proto::mark_messages(connection);
    if (const std::uint64_t sum = operations_so_far(connection);
        std::exchange(connection.liveness.traffic, sum) != sum)
        connection.liveness.active_at = now;
    const bool is_silent = connection.channel->silent_for() >= link::notable_silence;
    if (is_silent && !connection.liveness.is_silent)
        log.warning(name_of(connection.peer), " has been silent for ",
                    to_string(link::notable_silence),
                    ": it is stopped, computing or cut off; Weft goes on waiting, as long as "
                    "--vdev=weft_engine0,peer_timeout=TIME allows");
    connection.liveness.is_silent = is_silent;
    const bool peeked = std::exchange(connection.liveness.peeked, false);
    connection.channel->awaited =
        std::exchange(connection.tx.held_back, false) || peeked ||
        has_unfinished_sends(connection) || !connection.rx.receiving.empty() ||
        !connection.rma.responses.empty() || routes[slot_of(connection.peer)].directed != 0 ||
        awaits_sole_peer;
}

} // namespace weft::core
