// SPDX-License-Identifier: BSD-3-Clause
#include "ompi/lost_peers.hpp"

#include <bit>
#include <vector>

namespace weft::ompi {
namespace {

// The worker is locked for these two.

bool has_connection(core::Endpoint &endpoint, auto is_such)
{
    for (const proto::Connection &connection : endpoint.connections)
        if (!connection.failed() && is_such(connection))
            return true;
    return false;
}

/// Waits for the links' acknowledgements, but not for a send that needs a receive. Prints any loss
/// so far.
bool have_all_sends_arrived(core::Endpoint &endpoint)
{
    const auto is_sending = [](const proto::Connection &each) {
        return each.has_unfinished_sends();
    };
    const auto awaits_ack = [](const proto::Connection &each) {
        return !each.channel->delivered();
    };
    if (has_connection(endpoint, is_sending) ||
        !endpoint.worker.linger_until([&] { return !has_connection(endpoint, awaits_ack); }))
        return false;
    if (const Result<> earlier = endpoint.connections.take_first_loss(); !earlier)
        report(earlier.error().status, earlier.error().message);
    return true;
}

} // namespace

bool announce_finalize()
{
    bool have_arrived = false;
    std::vector<weft_peer> peers;
    core::guarded(context.endpoint, [&] {
        core::Endpoint &endpoint = core::unwrap(context.endpoint);
        have_arrived = have_all_sends_arrived(endpoint);
        // A peer that has connected to this process may be one that this process has never named.
        for (const proto::Connection &connection : endpoint.connections)
            if (!connection.failed() && !connection.channel->block_reason().is_connecting)
                peers.push_back(static_cast<weft_peer>(connection.peer));
        return WEFT_OK;
    });
    weft_send_op op{};
    op.data = std::bit_cast<std::uint64_t>(own_name());
    op.flags = WEFT_UNTAGGED | WEFT_DATA;
    for (const weft_peer peer : peers) {
        op.peer = peer;
        weft_send(context.endpoint, &op);
    }
    return have_arrived;
}

LostPeers::Records &LostPeers::records()
{
    if (is_empty())
        records_ = new Records;
    return *records_;
}

void LostPeers::read_last_messages()
{
    weft_recv_op op{};
    op.flags = WEFT_UNTAGGED | WEFT_CLAIM;
    for (weft_completion last; weft_peek(context.endpoint, &op, &last) == WEFT_OK;) {
        if_memory_allows([&] { records().finalized[last.peer] = last.data; });
        weft_discard(context.endpoint, last.message);
    }
}

void LostPeers::complete(const weft_completion &event)
{
    const auto lock = lock_if_threaded(mutex_);
    if (!if_memory_allows([&] { records().events.emplace(event.peer, event); }))
        report(event);
}

bool LostPeers::has_finalized(weft_peer peer)
{
    const auto lock = lock_if_threaded(mutex_);
    read_last_messages();
    return !is_empty() && records().finalized.contains(peer);
}

void LostPeers::forget(weft_peer peer, opal_process_name_t name)
{
    // The earlier one's event may still be unread.
    progress();
    const auto lock = lock_if_threaded(mutex_);
    read_last_messages();
    if (is_empty())
        return;
    auto &[events, finalized] = records();
    // A process may have finalized before this one first names it.
    const auto found = finalized.find(peer);
    if (found != finalized.end() && found->second == std::bit_cast<std::uint64_t>(name))
        return;
    events.erase(peer);
    finalized.erase(peer);
}

bool LostPeers::is_lost(weft_peer peer)
{
    const auto lock = lock_if_threaded(mutex_);
    return records().events.contains(peer);
}

bool LostPeers::has_left_message(weft_recv_op op)
{
    weft_completion waiting;
    return weft_peek(context.endpoint, &op, &waiting) == WEFT_OK;
}

bool LostPeers::refuse(weft_peer peer)
{
    const auto lock = lock_if_threaded(mutex_);
    if (const auto event = records().events.find(peer); event != records().events.end())
        report(event->second);
    return true;
}

} // namespace weft::ompi
