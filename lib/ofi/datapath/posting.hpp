// SPDX-License-Identifier: BSD-3-Clause
// What the calls that post share. They build Weft's record on the stack, and allocate nothing.
#pragma once

#include "ofi/objects/endpoint.hpp"

namespace weft::ofi {

/// fi_inject's kind: no entry, whatever the endpoint's flags.
constexpr std::uint32_t injected = WEFT_INJECT | WEFT_QUIET;

constexpr bool can_transmit_with(std::uint64_t flags)
{
    return (flags & (FI_TRIGGER | FI_MULTICAST | FI_COMMIT_COMPLETE)) == 0;
}

struct Buffers {
    const iovec *vector;
    std::size_t count;
};

inline iovec one(const void *buffer, std::size_t length)
{
    return {const_cast<void *>(buffer), length};
}

/// A send, receive, read or write. One buffer takes Weft's quick path.
template <typename Op>
[[gnu::always_inline]] inline Op op_for(Buffers buffers, void *context, std::uint32_t flags)
{
    static_assert(sizeof(iovec) == sizeof(weft_segment) &&
                  offsetof(iovec, iov_len) == offsetof(weft_segment, length));
    const bool is_one = buffers.count == 1;
    Op op{};
    op.buffer = is_one ? buffers.vector->iov_base : nullptr;
    op.length = is_one ? buffers.vector->iov_len : 0;
    op.segments = is_one ? nullptr : reinterpret_cast<const weft_segment *>(buffers.vector);
    op.segment_count =
        is_one ? 0 : static_cast<std::uint32_t>(std::min<std::size_t>(buffers.count, UINT32_MAX));
    op.context = context;
    op.flags = flags;
    return op;
}

struct Wanted {
    std::uint64_t tag = 0;
    std::uint64_t ignore = 0;
};

/// But for its peer.
[[gnu::always_inline]] inline weft_recv_op receive_for(Buffers buffers, Wanted wanted,
                                                       void *context, std::uint32_t flags)
{
    auto op = op_for<weft_recv_op>(buffers, context, flags);
    op.tag = wanted.tag;
    op.ignore = wanted.ignore;
    return op;
}

} // namespace weft::ofi
