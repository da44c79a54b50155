// SPDX-License-Identifier: BSD-3-Clause
// What the calls that post share. They build Weft's record on the stack, and allocate nothing.
#pragma once

#include "ofi/endpoint.hpp"

namespace weft::ofi {

/// fi_inject's kind: no entry, whatever the endpoint's flags.
constexpr std::uint32_t injected = WEFT_INJECT | WEFT_QUIET;

constexpr std::uint64_t unsupported_transmit_flags = FI_TRIGGER | FI_MULTICAST | FI_COMMIT_COMPLETE;

struct Buffers {
    const iovec *vector;
    std::size_t count;
};

inline iovec one(const void *buffer, std::size_t length)
{
    return {const_cast<void *>(buffer), length};
}

/// One buffer takes Weft's quick path.
[[gnu::always_inline]] inline void set_buffers(auto &op, Buffers buffers)
{
    static_assert(sizeof(iovec) == sizeof(weft_segment) &&
                  offsetof(iovec, iov_len) == offsetof(weft_segment, length));
    if (buffers.count == 1) [[likely]] {
        op.buffer = buffers.vector->iov_base;
        op.length = buffers.vector->iov_len;
    } else {
        op.segments = reinterpret_cast<const weft_segment *>(buffers.vector);
        op.segment_count =
            static_cast<std::uint32_t>(std::min<std::size_t>(buffers.count, UINT32_MAX));
    }
}

[[gnu::always_inline]] inline ssize_t send(Endpoint &self, Buffers buffers, fi_addr_t to,
                                           std::uint64_t tag, std::uint64_t data, void *context,
                                           std::uint32_t flags)
{
    weft_send_op op{};
    set_buffers(op, buffers);
    op.tag = tag;
    op.data = data;
    op.context = context;
    op.flags = flags;
    return self.post([&] {
        op.peer = self.peers->peer(to);
        return weft_send(self.endpoint, &op);
    });
}

/// `post` gets the receive, once the domain is locked.
[[gnu::always_inline]] inline ssize_t receive(Endpoint &self, Buffers buffers, fi_addr_t from,
                                              std::uint64_t tag, std::uint64_t ignore,
                                              void *context, std::uint32_t flags, auto &&post)
{
    weft_recv_op op{};
    set_buffers(op, buffers);
    op.tag = tag;
    op.ignore = ignore;
    op.context = context;
    op.flags = flags;
    return self.post([&] {
        op.peer = self.source(from);
        return post(self.endpoint, &op);
    });
}

} // namespace weft::ofi
