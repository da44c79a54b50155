// SPDX-License-Identifier: BSD-3-Clause
// What the calls that post share. They build Weft's record on the stack, and allocate nothing.
#pragma once

#include "ofi/objects/endpoint.hpp"

#include <weft/weft.h>

#include <rdma/fi_domain.h>
#include <rdma/fi_tagged.h>

#include <array>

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

/// Posts with one of core's calls for several remote segments, of libfabric's type.
template <auto call, typename Remote>
[[gnu::noinline]] ssize_t post_split(Endpoint &self, auto op, fi_addr_t peer,
                                     std::span<const Remote> given)
{
    std::array<core::RemoteSegment, WEFT_MAX_SEGMENTS> targets;
    if (given.size() > targets.size())
        return -FI_EINVAL;
    for (std::size_t at = 0; const auto &[offset, count, key] : given)
        targets[at++] = {offset, count, key};
    return self.post([&] {
        self.set_peer(op, peer);
        return core::guarded(self.endpoint, [&] {
            return call(core::unwrap(self.endpoint), op, {targets.data(), given.size()});
        });
    });
}

struct Wanted {
    std::uint64_t tag = 0;
    std::uint64_t ignore = 0;
};

/// The caller still has to set the peer.
[[gnu::always_inline]] inline weft_recv_op receive_for(Buffers buffers, Wanted wanted,
                                                       void *context, std::uint32_t flags)
{
    auto op = op_for<weft_recv_op>(buffers, context, flags);
    op.tag = wanted.tag;
    op.ignore = wanted.ignore;
    return op;
}

// fi_trecvmsg on a message that waits: looking at it, claiming it, and receiving or dropping that.

constexpr std::uint64_t peek_flags = FI_PEEK | FI_CLAIM | FI_DISCARD;

ssize_t peek_or_claim(Endpoint &self, const fi_msg_tagged &message, std::uint64_t flags);

// Weft's types and operators, by libfabric's.

// In libfabric's order. Its operator after FI_MSWAP is FI_DIFF, from 2.0 on.
inline constexpr std::array types = {
    WEFT_INT8,          WEFT_UINT8,
    WEFT_INT16,         WEFT_UINT16,
    WEFT_INT32,         WEFT_UINT32,
    WEFT_INT64,         WEFT_UINT64,
    WEFT_FLOAT,         WEFT_DOUBLE,
    WEFT_FLOAT_COMPLEX, WEFT_DOUBLE_COMPLEX,
    WEFT_LONG_DOUBLE,   WEFT_LONG_DOUBLE_COMPLEX,
    WEFT_INT128,        WEFT_UINT128,
};
inline constexpr std::array operators = {
    WEFT_OP_MIN,         WEFT_OP_MAX,         WEFT_OP_SUM,         WEFT_OP_PRODUCT,
    WEFT_OP_LOGICAL_OR,  WEFT_OP_LOGICAL_AND, WEFT_OP_OR,          WEFT_OP_AND,
    WEFT_OP_LOGICAL_XOR, WEFT_OP_XOR,         WEFT_OP_LOAD,        WEFT_OP_STORE,
    WEFT_OP_SWAP_IF_EQ,  WEFT_OP_SWAP_IF_NE,  WEFT_OP_SWAP_IF_LE,  WEFT_OP_SWAP_IF_LT,
    WEFT_OP_SWAP_IF_GE,  WEFT_OP_SWAP_IF_GT,  WEFT_OP_MASKED_SWAP, WEFT_OP_DIFFERENCE,
};
static_assert(types[FI_UINT128] == WEFT_UINT128 && operators[FI_MSWAP] == WEFT_OP_MASKED_SWAP);

} // namespace weft::ofi
