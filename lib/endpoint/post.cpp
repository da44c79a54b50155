// SPDX-License-Identifier: BSD-3-Clause
// Posting sends and receives.
#include "endpoint/endpoint.hpp"
#include "endpoint/last_error.hpp"
#include "proto/eager.hpp"
#include "proto/send.hpp"
#include "runtime/text.hpp"

namespace weft::core {
namespace {

using proto::Connection;

constexpr std::uint32_t label_flags = WEFT_UNTAGGED | WEFT_DATA;
constexpr std::uint32_t send_flags = label_flags | WEFT_INJECT | WEFT_QUIET | WEFT_MORE;
constexpr std::uint32_t recv_flags = WEFT_UNTAGGED | WEFT_QUIET;

wire::Label label_of(const weft_send_op &op)
{
    return {.tag = (op.flags & WEFT_UNTAGGED) != 0 ? 0 : op.tag,
            .data = (op.flags & WEFT_DATA) != 0 ? op.data : 0,
            .flags = static_cast<std::uint8_t>(op.flags & label_flags)};
}

/// Fills in a send as it will complete, if it succeeds.
void describe(proto::Send &send, const weft_send_op &op, const wire::Label &label,
              std::size_t length)
{
    send.result = {.context = op.context,
                   .buffer = nullptr,
                   .length = length,
                   .lost = 0,
                   .tag = label.tag,
                   .data = label.data,
                   .peer = op.peer,
                   .flags = WEFT_SEND | std::uint32_t{label.flags},
                   .status = WEFT_OK};
    send.quiet = (op.flags & WEFT_QUIET) != 0;
}

/// Whether an operation is one buffer with valid flags, and needs no closer look.
bool is_plain(const auto &op, std::uint32_t valid_flags)
{
    return op.segment_count == 0 && (op.flags & ~valid_flags) == 0 && (op.buffer || op.length == 0);
}

/// The operation's segments: its own, or else `whole`.
Result<Segments> checked_segments(const auto &op, std::uint32_t valid_flags,
                                  const weft_segment &whole)
{
    if ((op.flags & ~valid_flags) != 0)
        return make_error(WEFT_ERR_INVALID, "the flags with value ", op.flags & ~valid_flags,
                          " do not apply to this operation; weft.h lists those that do");
    if (op.segment_count > WEFT_MAX_SEGMENTS)
        return make_error(WEFT_ERR_LIMIT, "an operation has ", int{WEFT_MAX_SEGMENTS},
                          " segments at most, not ", op.segment_count, "; join some, or split it");
    if (op.segment_count != 0 && !op.segments)
        return Error{WEFT_ERR_INVALID, "`segments` is null; set it, or set `segment_count` to 0"};

    const Segments segments =
        op.segment_count == 0 ? Segments(&whole, 1) : Segments(op.segments, op.segment_count);
    std::size_t total = 0;
    for (const weft_segment &segment : segments)
        if ((!segment.base && segment.length != 0) ||
            __builtin_add_overflow(total, segment.length, &total))
            return Error{WEFT_ERR_INVALID, "a buffer is null, or longer than memory; null goes "
                                           "only with a length of 0"};
    return segments;
}

/// Undoes a post that was not accepted.
[[gnu::cold]] Status abandon(proto::Engine &engine, proto::Operation *operation, Status status)
{
    if (operation && operation->buffer.vector())
        engine.blocks.give_back(operation->buffer.vector());
    if (operation)
        engine.blocks.give_back(operation);
    return status == WEFT_ERR_RESOURCE ? refuse(engine.shortage()) : status;
}

[[gnu::noinline]] Status assign_checked(proto::UserBuffer &buffer, const weft_recv_op &op,
                                        proto::Engine &engine)
{
    const weft_segment whole{op.buffer, op.length};
    const Result<Segments> segments = checked_segments(op, recv_flags, whole);
    if (!segments)
        return refuse(segments.error());
    return engine.assign(buffer, *segments) ? WEFT_OK : WEFT_ERR_RESOURCE;
}

void ring_doorbell(Connection &connection, const weft_send_op &last)
{
    if ((last.flags & WEFT_MORE) != 0)
        connection.wake();
    else
        connection.channel->flush();
}

} // namespace

[[gnu::always_inline]] inline Endpoint::Posted Endpoint::post_send(const weft_send_op &op)
{
    const proto::Route *route = route_to(PeerId{op.peer});
    if (!route || !is_plain(op, send_flags)) [[unlikely]]
        return post_send_slowly(op);
    Connection &connection = *route->connection;
    const wire::Label label = label_of(op);
    if (!proto::fits_eagerly(connection, label, op.length) || !connection.backlog.empty() ||
        connection.balance(wire::Currency::bytes).available < wire::cost_in_bytes(op.length) ||
        (op.length > WEFT_MAX_INJECT && (op.flags & WEFT_INJECT) != 0)) [[unlikely]]
        return post_send_slowly(op);

    proto::Send *send = nullptr;
    if ((op.flags & WEFT_QUIET) == 0) {
        send = sent.count < CompletionQueue::max_unread ? engine.create<proto::Send>() : nullptr;
        if (!send) [[unlikely]]
            return post_send_slowly(op);
    }
    const auto fill = [from = static_cast<const std::byte *>(op.buffer)](Room room,
                                                                         std::size_t offset) {
        copy_bytes(room.data(), from + offset, room.size());
    };
    if (!proto::write_eager(connection, label, op.length, fill)) [[unlikely]] {
        abandon(engine, send, WEFT_AGAIN);
        return post_send_slowly(op);
    }
    if (!send)
        return {WEFT_OK, &connection};
    describe(*send, op, label, op.length);
    report(*send, sent);
    return {WEFT_QUEUED, &connection};
}

[[gnu::noinline]] Endpoint::Posted Endpoint::post_send_slowly(const weft_send_op &op)
{
    const weft_segment whole{const_cast<void *>(op.buffer), op.length};
    const Result<Segments> segments = checked_segments(op, send_flags, whole);
    if (!segments)
        return {refuse(segments.error())};
    const std::size_t length = total_length(*segments);
    const bool inject = (op.flags & WEFT_INJECT) != 0;
    if (inject && length > WEFT_MAX_INJECT)
        return {
            refuse(make_error(WEFT_ERR_LIMIT, "an inject has ", int{WEFT_MAX_INJECT},
                              " bytes at most, not ", length, "; send it without WEFT_INJECT"))};
    const PeerId peer{op.peer};
    if (const Status connected = route_to(peer) ? WEFT_OK : connect(peer); connected < 0)
        return {connected};
    if ((op.flags & WEFT_QUIET) == 0 && sent.count >= CompletionQueue::max_unread)
        return {WEFT_AGAIN};

    // Copying injects for a link that is merely full would only slow a sender that is ahead. One
    // that has taken nothing yet may never: then the send must be queued, to fail.
    Connection &connection = *routes[slot_of(peer)].connection;
    if (inject && connection.sent.unanswered() != 0 &&
        !connection.make_room(
            std::min(length + wire::longest_eager_head, connection.channel->packet_size())))
        return {WEFT_AGAIN};

    auto *send = engine.create<proto::Send>();
    if (!send || !engine.assign(send->buffer, *segments))
        return {abandon(engine, send, WEFT_ERR_RESOURCE)};
    describe(*send, op, label_of(op), length);
    const Status status = proto::queue_send(connection, *send, inject);
    if (status < 0)
        return {abandon(engine, send, status)};
    return {status, &connection};
}

Status Endpoint::send(const weft_send_op &op)
{
    const auto [status, used] = post_send(op);
    if (used) [[likely]]
        ring_doorbell(*used, op);
    return status;
}

Status Endpoint::send_burst(std::span<const weft_send_op> ops, std::size_t &accepted)
{
    Status status = WEFT_OK;
    Connection *open = nullptr;
    for (accepted = 0; accepted < ops.size(); ++accepted) {
        const auto [outcome, used] = post_send(ops[accepted]);
        if (!used) [[unlikely]] {
            status = outcome;
            break;
        }
        if (used != open && open)
            ring_doorbell(*open, ops[accepted - 1]);
        open = used;
    }
    if (open)
        ring_doorbell(*open, ops[accepted - 1]);
    return status;
}

[[gnu::always_inline]] inline Status Endpoint::post_recv(const weft_recv_op &op)
{
    if (receives_pending + received.count >= max_receives) [[unlikely]]
        return WEFT_AGAIN;
    auto *receive = engine.create<proto::Receive>();
    if (!receive) [[unlikely]]
        return abandon(engine, receive, WEFT_ERR_RESOURCE);
    if (is_plain(op, recv_flags)) [[likely]]
        receive->buffer.set(op.buffer, op.length);
    else if (const Status status = assign_checked(receive->buffer, op, engine); status < 0)
        return abandon(engine, receive, status);

    const PeerId source{op.peer};
    const bool tagged = (op.flags & WEFT_UNTAGGED) == 0;
    receive->pattern = {{tagged ? op.tag : 0, source}, tagged ? op.ignore : 0};
    receive->context = op.context;
    receive->quiet = (op.flags & WEFT_QUIET) != 0;

    proto::Matcher &queues = matcher(op.flags);
    if (auto *message = static_cast<proto::Message *>(queues.unexpected.find(receive->pattern))) {
        ++receives_pending;
        engine.catching_up = true;
        proto::take(*message);
        proto::deliver(*message, *receive);
        return WEFT_QUEUED;
    }
    if (source != PeerId::any) {
        // Connecting is how we would learn that the peer is not there.
        if (const Status status = route_to(source) ? WEFT_OK : connect(source); status < 0) {
            abandon(engine, receive, WEFT_AGAIN);
            return status;
        }
        ++routes[slot_of(source)].directed;
    }
    ++receives_pending;
    queues.posted.push(*receive);
    return WEFT_QUEUED;
}

Status Endpoint::recv(const weft_recv_op &op) { return post_recv(op); }

Status Endpoint::recv_burst(std::span<const weft_recv_op> ops, std::size_t &accepted)
{
    for (accepted = 0; accepted < ops.size(); ++accepted)
        if (const Status status = post_recv(ops[accepted]); status < 0) [[unlikely]]
            return status;
    return WEFT_OK;
}

} // namespace weft::core
