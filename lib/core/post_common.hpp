// SPDX-License-Identifier: BSD-3-Clause
// What the files that post operations share.
#pragma once

#include "core/endpoint.hpp"
#include "core/last_error.hpp"
#include "proto/fence.hpp"
#include "proto/send.hpp"
#include "runtime/text.hpp"

namespace weft::core {

/// With either, a post that is done within its call returns WEFT_OK and has no completion.
inline constexpr std::uint32_t unreported_flags = WEFT_QUIET | WEFT_AT_ONCE;

/// Whether an operation is one buffer with valid flags, and needs no closer look.
bool is_plain(const auto &op, std::uint32_t valid_flags)
{
    return op.segment_count == 0 && (op.flags & ~valid_flags) == 0 && (op.buffer || op.length == 0);
}

/// The operation's segments: its own, or else `whole`.
Result<Segments> checked_segments(const auto &op, std::uint32_t valid_flags,
                                  const weft_segment &whole)
{
    WEFT_TRY(check_flags(op.flags, valid_flags));
    if (op.segment_count > WEFT_MAX_SEGMENTS)
        return make_error(WEFT_ERR_LIMIT,
                          "an operation has {} segments at most, not {}; join some, or split it",
                          int{WEFT_MAX_SEGMENTS}, op.segment_count);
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
    if ((op.flags & WEFT_INJECT) != 0 && total > WEFT_MAX_INJECT)
        return make_error(WEFT_ERR_LIMIT,
                          "an inject has {} bytes at most, not {}; post it without WEFT_INJECT",
                          int{WEFT_MAX_INJECT}, total);
    return segments;
}

inline proto::Send::Level level_of(std::uint32_t flags)
{
    if ((flags & WEFT_DELIVERED) != 0)
        return proto::Send::Level::delivered;
    return (flags & WEFT_ARRIVED) != 0 ? proto::Send::Level::arrived : proto::Send::Level::reusable;
}

inline void flush_unless_more(proto::Connection &connection, std::uint32_t last_flags)
{
    if ((last_flags & WEFT_MORE) != 0)
        connection.schedule_transmit();
    else
        connection.channel->flush();
}

struct PostResult {
    Status status;
    proto::Connection *unflushed = nullptr; ///< Null unless the operation was accepted.
};

/// Appends a send or an RMA request to the backlog. If that refuses it, the record is gone.
[[gnu::always_inline]] inline Status
queue_or_destroy(proto::Connection &connection, proto::Outgoing &operation, std::uint32_t flags)
{
    const Status status = proto::enqueue(connection, operation, (flags & WEFT_INJECT) != 0);
    if (status >= 0)
        return status;
    connection.engine.destroy(operation);
    return status == WEFT_ERR_RESOURCE ? refuse(connection.engine.shortage()) : status;
}

/// Queues a user's send or RMA request, and connects if need be. `describe` fills in its record.
template <typename Record>
PostResult post_outgoing(Endpoint &endpoint, PeerId peer, Segments segments, std::uint32_t flags,
                         auto &&describe)
{
    if (const Status reached = endpoint.reach(peer); reached < 0)
        return {reached};
    proto::Connection &connection = *endpoint.routes[slot_of(peer)].connection;
    // A quiet one needs room for a completion too, since it may fail.
    if (endpoint.sent->is_at_limit()) {
        ++connection.stats.try_again;
        return {WEFT_AGAIN};
    }
    proto::Engine &engine = connection.engine;
    auto *operation = engine.create<Record>();
    if (!operation || !engine.assign(operation->buffer, segments)) {
        if (operation)
            engine.destroy(*operation);
        return {refuse(engine.shortage())};
    }
    operation->quiet = (flags & WEFT_QUIET) != 0;
    if ((flags & WEFT_FENCE) != 0)
        proto::set_fence(connection, *operation);
    describe(*operation);
    const Status status = queue_or_destroy(connection, *operation, flags);
    connection.stats.try_again += status == WEFT_AGAIN ? 1 : 0;
    return {status, status >= 0 ? &connection : nullptr};
}

} // namespace weft::core
