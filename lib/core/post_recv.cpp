// SPDX-License-Identifier: BSD-3-Clause
#include "core/post_recv.hpp"

#include "core/datagram_endpoint.hpp"
#include "proto/msg/receive.hpp"

namespace weft::core {
namespace {

using proto::Message;
using proto::Receive;

constexpr std::uint32_t recv_flags = WEFT_UNTAGGED | WEFT_QUIET;

match::Pattern pattern_of(const weft_recv_op &op)
{
    const bool tagged = (op.flags & WEFT_UNTAGGED) == 0;
    return {{tagged ? op.tag : 0, PeerId{op.peer}}, tagged ? op.ignore : 0};
}

Message *find_waiting(Endpoint &endpoint, match::UnexpectedQueue &waiting,
                      const match::Pattern &pattern)
{
    const PeerId source = endpoint.connections.source_of(pattern.wanted.source);
    return static_cast<Message *>(waiting.find({{pattern.wanted.tag, source}, pattern.ignore}));
}

[[gnu::cold]] Status refuse_stale_message()
{
    return refuse({WEFT_ERR_INVALID, "the message handle is stale or not of this endpoint; claim "
                                     "or discard each message once"});
}

// A sender that has gone can still be named, for the messages that it left.
Status check_source(Endpoint &endpoint, PeerId source)
{
    if (source == PeerId::any || endpoint.route_to(source)) [[likely]]
        return WEFT_OK;
    const Result<> usable = endpoint.worker.runtime.peers.check(source);
    return usable ? WEFT_OK : refuse(usable.error());
}

/// Why this endpoint's last connection to the peer ended.
Error explain_failure(const Endpoint &endpoint, PeerId peer)
{
    Error last = endpoint.worker.runtime.peers.last_failure(peer);
    // The table may have had no memory for it, or another endpoint may have closed its own since.
    if (last.status == WEFT_OK || last.status == WEFT_ERR_CANCELED)
        last = {WEFT_ERR_PEER_GONE, "it has gone"};
    return make_error(last.status, "{}: {}", endpoint.name_of(peer), last.message);
}

/// A peek that names a peer watches it as a receive would. The first one after a failure reports
/// that, and connects afresh.
Status peek_not_found(Endpoint &endpoint, PeerId source)
{
    if (source != PeerId::any) {
        const bool has_failed = !endpoint.connections.find(source) &&
                                slot_of(source) < endpoint.routes.size() &&
                                endpoint.routes[slot_of(source)].reported == source;
        if (const Status status = endpoint.reach(source); status < 0)
            return status;
        endpoint.routes[slot_of(source)].connection->liveness.peeked = true;
        if (has_failed)
            return refuse(explain_failure(endpoint, source));
    }
    last_error.set("no such message waits; poll, and peek again");
    return WEFT_ERR_NOT_FOUND;
}

} // namespace

[[gnu::noinline]] Status refuse_receive(Endpoint &endpoint)
{
    if (endpoint.takes_receives())
        return WEFT_AGAIN;
    if (!endpoint.buffered_recv)
        return refuse(
            {WEFT_ERR_INVALID, "the endpoint was opened with a `receiver`; post to that"});
    return refuse({WEFT_ERR_INVALID, "an endpoint with `lend_limit` reports each message by "
                                     "itself; use weft_claim, or open it without that"});
}

[[gnu::noinline]] Status assign_checked(proto::Engine &engine, Receive &receive,
                                        const weft_recv_op &op)
{
    receive.pattern = pattern_of(op);
    receive.quiet = (op.flags & WEFT_QUIET) != 0;
    receive.role =
        receive.quiet || op.segment_count > 1 ? Receive::Role::single : Receive::Role::plain;
    if (is_plain(op, recv_flags)) {
        receive.buffer.set(op.buffer, op.length);
        return WEFT_OK;
    }
    const weft_segment whole{op.buffer, op.length};
    const Result<Segments> segments = checked_segments(op, recv_flags, whole);
    if (segments && engine.assign(receive.buffer, *segments))
        return WEFT_OK;
    engine.blocks.give_back(&receive);
    return refuse(segments ? engine.shortage() : segments.error());
}

[[gnu::noinline]] Status take_waiting(Endpoint &endpoint, match::UnexpectedQueue &waiting,
                                      Receive &receive)
{
    Message *message = find_waiting(endpoint, waiting, receive.pattern);
    if (!message)
        return WEFT_ERR_NOT_FOUND;
    if (const Status status = check_source(endpoint, receive.pattern.wanted.source); status < 0)
        return status;
    endpoint.engine.took_unexpected = true;
    proto::deliver_waiting(waiting, *message, receive);
    return WEFT_QUEUED;
}

[[gnu::noinline]] void match_datagrams(Endpoint &endpoint) noexcept
{
    endpoint.datagrams->match_waiting();
}

Status recv_burst(Endpoint &endpoint, std::span<const weft_recv_op> ops, std::size_t &accepted)
{
    for (accepted = 0; accepted < ops.size(); ++accepted)
        if (const Status status = recv(endpoint, ops[accepted]); status < 0) [[unlikely]]
            return status;
    return WEFT_OK;
}

Status recv_multi(Endpoint &endpoint, const weft_recv_op &op, std::size_t min_free)
{
    if (min_free > std::numeric_limits<std::uint32_t>::max())
        return refuse({WEFT_ERR_LIMIT, "a multi-receive has a `min_free` below 4 GiB; lower it"});
    if (!endpoint.has_room_for_receive())
        return refuse_receive(endpoint);
    proto::MultiReceive *multi = nullptr;
    if (const Status status = check_source(endpoint, PeerId{op.peer}); status < 0)
        return status;
    if (const Status status = prepare_receive(endpoint, op, multi); status < 0)
        return status;
    proto::open_multi(*multi, op.flags, static_cast<std::uint32_t>(min_free));
    multi->home = &endpoint.received;
    ++endpoint.receives_pending;

    proto::MatchQueues &queues = endpoint.matcher(op.flags);
    for (bool has_messages = false; proto::is_open(*multi); has_messages = true) {
        auto *message = find_waiting(endpoint, queues.unexpected, multi->pattern);
        if (!message) {
            const Status status = await_message(endpoint, queues, *multi);
            if (status < 0 && !has_messages) {
                --endpoint.receives_pending;
                endpoint.engine.destroy(*multi);
                return status;
            }
            if (status < 0) // It is too late to refuse the post.
                proto::close_multi(endpoint, *multi, status);
            break;
        }
        if (Receive *slice = proto::take_slice(endpoint, *multi, message->length))
            proto::deliver_waiting(queues.unexpected, *message, *slice);
    }
    if (endpoint.datagrams)
        endpoint.datagrams->match_waiting();
    return WEFT_QUEUED;
}

Status peek(Endpoint &endpoint, const weft_recv_op &op, weft_completion &found)
{
    if (const Result<> valid = check_flags(op.flags, WEFT_UNTAGGED | WEFT_CLAIM); !valid)
        return refuse(valid.error());
    if (endpoint.datagrams)
        return refuse({WEFT_ERR_INVALID, "datagrams cannot be peeked at; post a receive"});
    if (const Status status = endpoint.takes_receives() ? check_source(endpoint, PeerId{op.peer})
                                                        : refuse_receive(endpoint);
        status < 0)
        return status;
    match::UnexpectedQueue &waiting = endpoint.matcher(op.flags).unexpected;
    auto *message = find_waiting(endpoint, waiting, pattern_of(op));
    if (!message)
        return peek_not_found(endpoint, PeerId{op.peer});
    found = {.context = op.context,
             .buffer = nullptr,
             .length = message->length,
             .lost = 0,
             .tag = message->envelope.tag,
             .data = message->data,
             .peer = static_cast<weft_peer>(message->envelope.source),
             .flags = WEFT_RECV | message->flags | (op.flags & WEFT_CLAIM),
             .status = WEFT_OK};
    if ((op.flags & WEFT_CLAIM) == 0)
        return WEFT_OK;

    auto *claim = endpoint.engine.create<proto::Claim>();
    if (!claim)
        return refuse(endpoint.engine.shortage());
    waiting.remove(*message);
    claim->message = message;
    proto::enter_claim(endpoint, *claim);
    found.message = claim->handle;
    return WEFT_OK;
}

Status claim(Endpoint &endpoint, weft_message handle, const weft_recv_op &op)
{
    proto::Claim *claim = proto::find_claim(endpoint, handle);
    if (!claim)
        return refuse_stale_message();
    Receive *receive = nullptr;
    if (const Status status = prepare_receive(endpoint, op, receive); status < 0)
        return status;
    ++endpoint.receives_pending;
    proto::deliver(proto::give_up(endpoint, *claim), *receive);
    return WEFT_QUEUED;
}

Status discard(Endpoint &endpoint, weft_message handle)
{
    proto::Claim *claim = proto::find_claim(endpoint, handle);
    if (!claim)
        return refuse_stale_message();
    proto::discard(proto::give_up(endpoint, *claim), false);
    return WEFT_OK;
}

} // namespace weft::core
