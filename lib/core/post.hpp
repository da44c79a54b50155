// SPDX-License-Identifier: BSD-3-Clause
// What the files that post operations share.
#pragma once

#include "core/endpoint.hpp"
#include "core/last_error.hpp"
#include "proto/fence.hpp"
#include "proto/send.hpp"
#include "runtime/flags.hpp"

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
    if (const Result<> valid = check_flags(op.flags, valid_flags); !valid)
        return valid.error();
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
    if ((op.flags & WEFT_INJECT) != 0 && total > WEFT_MAX_INJECT)
        return make_error(WEFT_ERR_LIMIT, "an inject has ", int{WEFT_MAX_INJECT},
                          " bytes at most, not ", total, "; post it without WEFT_INJECT");
    return segments;
}

inline proto::Send::Level level_of(std::uint32_t flags)
{
    if ((flags & WEFT_DELIVERED) != 0)
        return proto::Send::Level::delivered;
    return (flags & WEFT_ARRIVED) != 0 ? proto::Send::Level::arrived : proto::Send::Level::reusable;
}

inline void ring_doorbell(proto::Connection &connection, std::uint32_t last_flags)
{
    if ((last_flags & WEFT_MORE) != 0)
        connection.wake();
    else
        connection.channel->flush();
}

template <typename Record>
Endpoint::Posted Endpoint::post_outgoing(PeerId peer, Segments segments, std::uint32_t flags,
                                         auto &&describe)
{
    if (const Status reached = reach(peer); reached < 0)
        return {reached};
    proto::Connection &connection = *routes[slot_of(peer)].connection;
    if (sent->is_crowded()) { // A quiet one may fail, and add to them.
        ++connection.stats.tries_again;
        return {WEFT_AGAIN};
    }

    auto *operation = engine.create<Record>();
    if (!operation)
        return {refuse(engine.shortage())};
    Status status = WEFT_ERR_RESOURCE;
    if (engine.assign(operation->buffer, segments)) {
        operation->quiet = (flags & WEFT_QUIET) != 0;
        if ((flags & WEFT_FENCE) != 0)
            proto::raise_fence(connection, *operation);
        describe(*operation);
        status = proto::enqueue(connection, *operation, (flags & WEFT_INJECT) != 0);
    }
    if (status >= 0)
        return {status, &connection};
    engine.destroy(*operation);
    connection.stats.tries_again += status == WEFT_AGAIN ? 1 : 0;
    return {status == WEFT_ERR_RESOURCE ? refuse(engine.shortage()) : status};
}

} // namespace weft::core
