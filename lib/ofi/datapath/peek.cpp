// SPDX-License-Identifier: BSD-3-Clause

#include "ofi/datapath/posting.hpp"

namespace weft::ofi {
namespace {

/// Adds an entry for a message that was looked at, and not received.
void report(Endpoint &self, const weft_recv_op &op, weft_completion found)
{
    found.context = op.context;
    found.flags = WEFT_RECV | (found.flags & WEFT_DATA);
    if ((op.flags & WEFT_QUIET) == 0 || found.status != WEFT_OK)
        self.receive.queue->held.append({&found, 1});
}

weft_status peek(Endpoint &self, const weft_recv_op &op, std::uint64_t flags)
{
    // Receives that have ended come first, and messages that have arrived are seen.
    self.receive.queue->collect();
    if (!self.receive.queue->held.make_room())
        return WEFT_AGAIN;
    weft_recv_op look = op;
    look.flags = (flags & (FI_CLAIM | FI_DISCARD)) != 0 ? WEFT_CLAIM : 0;
    // Memory comes first: a claim cannot be taken back.
    const bool keeps = (flags & (FI_CLAIM | FI_DISCARD)) == FI_CLAIM;
    const bool is_new = keeps && self.claimed.try_emplace(op.context).second;
    weft_completion found{};
    found.status = weft_peek(self.endpoint, &look, &found);
    if (is_new && found.status != WEFT_OK)
        self.claimed.erase(op.context);
    if (found.status == WEFT_ERR_NOT_FOUND) {
        found.tag = op.tag;
        found.peer = op.peer;
    } else if (found.status != WEFT_OK) {
        return found.status;
    } else if ((flags & FI_DISCARD) != 0) {
        weft_discard(self.endpoint, found.message);
    } else if (keeps) {
        self.claimed[op.context] = found;
    }
    report(self, op, found);
    return WEFT_OK;
}

weft_status take_claimed(Endpoint &self, const weft_recv_op &op, std::uint64_t flags)
{
    if (!self.receive.queue->held.make_room())
        return WEFT_AGAIN;
    const auto claim = self.claimed.find(op.context);
    // No message has the handle 0, so Weft refuses it.
    const weft_completion found = claim != self.claimed.end() ? claim->second : weft_completion{};
    const bool discards = (flags & FI_DISCARD) != 0;
    const weft_status status = discards ? weft_discard(self.endpoint, found.message)
                                        : weft_claim(self.endpoint, found.message, &op);
    if (status < 0)
        return status;
    self.claimed.erase(op.context);
    if (discards)
        report(self, op, found);
    return WEFT_OK;
}

} // namespace

[[gnu::noinline]] ssize_t peek_or_claim(Endpoint &self, const fi_msg_tagged &message,
                                        std::uint64_t flags)
{
    if ((flags & (FI_PEEK | FI_CLAIM)) == 0)
        return -FI_EBADFLAGS;
    if (!self.receive.queue)
        return -FI_ENOCQ;
    const Buffers buffers = {message.msg_iov,
                             (flags & (FI_PEEK | FI_DISCARD)) != 0 ? 0 : message.iov_count};
    weft_recv_op op = receive_for(buffers, {message.tag, message.ignore}, message.context,
                                  self.receive.quiet_flag(flags));
    return guarded([&] {
        return self.post([&] {
            self.set_peer(op, message.addr);
            return (flags & FI_PEEK) != 0 ? peek(self, op, flags) : take_claimed(self, op, flags);
        });
    });
}

} // namespace weft::ofi
