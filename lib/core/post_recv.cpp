// SPDX-License-Identifier: BSD-3-Clause
// Posting receives, and taking messages that wait.
#include "core/datagram_endpoint.hpp"
#include "core/post_short.hpp"
#include "proto/msg/claim.hpp"
#include "proto/msg/message.hpp"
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

[[gnu::noinline]] Status assign_checked(Receive &receive, const weft_recv_op &op,
                                        proto::Engine &engine)
{
    const weft_segment whole{op.buffer, op.length};
    const Result<Segments> segments = checked_segments(op, recv_flags, whole);
    if (segments && engine.assign(receive.buffer, *segments))
        return WEFT_OK;
    engine.blocks.give_back(&receive);
    return refuse(segments ? engine.shortage() : segments.error());
}

[[gnu::cold]] Status refuse_stale_message()
{
    return refuse({WEFT_ERR_INVALID, "the message handle is stale or not of this endpoint; claim "
                                     "or discard each message once"});
}

} // namespace

[[gnu::noinline]] Status Endpoint::refuse_receive()
{
    if (takes_receives())
        return WEFT_AGAIN;
    if (!buffered_recv)
        return refuse(
            {WEFT_ERR_INVALID, "the endpoint was opened with a `receiver`; post to that"});
    return refuse({WEFT_ERR_INVALID, "an endpoint with `lend_limit` reports each message by "
                                     "itself; use weft_claim, or open it without that"});
}

// A sender that has gone can still be named, for the messages that it left.
[[gnu::noinline]] Status Endpoint::check_source(PeerId source)
{
    const Result<> usable =
        source == PeerId::any || route_to(source) ? Result<>() : worker.runtime.peers.check(source);
    return usable ? WEFT_OK : refuse(usable.error());
}

template <typename Record>
[[gnu::always_inline]] inline Status Endpoint::prepare_receive(const weft_recv_op &op,
                                                               Record *&receive)
{
    receive = engine.create<Record>();
    if (!receive) [[unlikely]]
        return refuse(engine.shortage());
    if (is_plain(op, WEFT_UNTAGGED)) [[likely]] {
        receive->buffer.set(op.buffer, op.length);
        receive->role = usual_role_;
    } else {
        if (is_plain(op, recv_flags))
            receive->buffer.set(op.buffer, op.length);
        else if (const Status status = assign_checked(*receive, op, engine); status < 0)
            return status;
        receive->role = Receive::Role::single;
        receive->quiet = (op.flags & WEFT_QUIET) != 0;
    }
    receive->pattern = pattern_of(op);
    receive->context = op.context;
    return WEFT_OK;
}

[[gnu::always_inline]] inline Status Endpoint::await_message(proto::Matcher &queues,
                                                             Receive &receive)
{
    if (const PeerId source = receive.pattern.wanted.source; source != PeerId::any) {
        // Connecting is how we would learn that the peer is not there.
        if (const Status status = reach(source); status < 0) [[unlikely]]
            return status;
        ++routes[slot_of(source)].directed;
    } else if (ended_) [[unlikely]] {
        return refuse(restriction_.error());
    }
    queues.posted.push(receive);
    return WEFT_QUEUED;
}

[[gnu::noinline]] Status Endpoint::recv_any(const weft_recv_op &op)
{
    if (receives_pending + received.count >= receive_limit_) [[unlikely]]
        return refuse_receive();
    Receive *receive = nullptr;
    if (const Status status = prepare_receive(op, receive); status < 0) [[unlikely]]
        return status;

    proto::Matcher &queues = matcher(op.flags);
    auto *message = static_cast<Message *>(queues.unexpected.find(receive->pattern));
    if (const Status status =
            message ? check_source(PeerId{op.peer}) : await_message(queues, *receive);
        status < 0) [[unlikely]] {
        engine.destroy(*receive);
        return status;
    }
    ++receives_pending;
    if (message) {
        engine.catching_up = true;
        proto::deliver_waiting(*message, *receive);
    } else if (datagrams_) {
        datagrams_->match_waiting();
    }
    return WEFT_QUEUED;
}

Status Endpoint::recv_burst(std::span<const weft_recv_op> ops, std::size_t &accepted)
{
    for (accepted = 0; accepted < ops.size(); ++accepted)
        if (const Status status = recv(ops[accepted]); status < 0) [[unlikely]]
            return status;
    return WEFT_OK;
}

Status Endpoint::recv_multi(const weft_recv_op &op, std::size_t min_free)
{
    if (op.segment_count > 1 || min_free > std::numeric_limits<std::uint32_t>::max())
        return refuse(
            {WEFT_ERR_LIMIT,
             "a multi-receive has one segment, and a `min_free` below 4 GiB; post several"});
    if (receives_pending + received.count >= receive_limit_)
        return refuse_receive();
    proto::MultiReceive *multi = nullptr;
    if (const Status status = check_source(PeerId{op.peer}); status < 0)
        return status;
    if (const Status status = prepare_receive(op, multi); status < 0)
        return status;
    proto::open_multi(*multi, op.flags, static_cast<std::uint32_t>(min_free));
    multi->home = &received;
    ++receives_pending;

    proto::Matcher &queues = matcher(op.flags);
    while (proto::is_open(*multi)) {
        auto *message = static_cast<Message *>(queues.unexpected.find(multi->pattern));
        if (!message) {
            // It may hold messages by now, so a peer that cannot be reached is no refusal.
            if (const Status status = await_message(queues, *multi); status < 0)
                proto::close_multi(*this, *multi, status);
            break;
        }
        if (Receive *slice = proto::cut_slice(*this, *multi, message->length))
            proto::deliver_waiting(*message, *slice);
    }
    if (datagrams_)
        datagrams_->match_waiting();
    return WEFT_QUEUED;
}

/// A peek that names a peer watches it as a receive would. The first one after a failure tells of
/// that, and connects afresh.
Status Endpoint::miss(PeerId source)
{
    if (source != PeerId::any) {
        const bool has_failed = !connection_to(source) && slot_of(source) < routes.size() &&
                                routes[slot_of(source)].reported == source;
        if (const Status status = reach(source); status < 0)
            return status;
        routes[slot_of(source)].connection->liveness.peeked = true;
        if (has_failed) {
            // Another endpoint may have closed its own connection since.
            const Error last = worker.runtime.peers.last_failure(source);
            const bool is_ours = last.status != WEFT_ERR_CANCELED;
            return refuse(make_error(is_ours ? last.status : WEFT_ERR_PEER_GONE, name_of(source),
                                     ": ", is_ours ? last.message : "it has gone"));
        }
    }
    last_error.set("no such message waits; poll, and peek again");
    return WEFT_ERR_NOT_FOUND;
}

Status Endpoint::peek(const weft_recv_op &op, weft_completion &found)
{
    if (const Result<> valid = check_flags(op.flags, WEFT_UNTAGGED | WEFT_CLAIM); !valid)
        return refuse(valid.error());
    if (datagrams_)
        return refuse({WEFT_ERR_INVALID, "datagrams cannot be peeked at; post a receive"});
    if (const Status status = takes_receives() ? check_source(PeerId{op.peer}) : refuse_receive();
        status < 0)
        return status;
    match::UnexpectedQueue &waiting = matcher(op.flags).unexpected;
    auto *message = static_cast<Message *>(waiting.find(pattern_of(op)));
    if (!message)
        return miss(PeerId{op.peer});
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

    auto *claim = engine.create<proto::Claim>();
    if (!claim)
        return refuse(engine.shortage());
    waiting.remove(*message);
    claim->message = message;
    proto::enter_claim(*this, *claim);
    found.message = claim->handle;
    return WEFT_OK;
}

Status Endpoint::claim(weft_message handle, const weft_recv_op &op)
{
    proto::Claim *claim = proto::find_claim(*this, handle);
    if (!claim)
        return refuse_stale_message();
    Receive *receive = nullptr;
    if (const Status status = prepare_receive(op, receive); status < 0)
        return status;
    ++receives_pending;
    proto::deliver(proto::give_up(*this, *claim), *receive);
    return WEFT_QUEUED;
}

Status Endpoint::discard(weft_message handle)
{
    proto::Claim *claim = proto::find_claim(*this, handle);
    if (!claim)
        return refuse_stale_message();
    proto::discard(proto::give_up(*this, *claim), false);
    return WEFT_OK;
}

} // namespace weft::core
