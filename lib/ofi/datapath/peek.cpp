// SPDX-License-Identifier: BSD-3-Clause
// fi_trecvmsg with FI_PEEK, FI_CLAIM or FI_DISCARD.
#include "ofi/datapath/posting.hpp"

namespace weft::ofi {
namespace {

// Each of these returns what a post does, and describes the message in `found`. WEFT_OK then asks
// for an entry, and WEFT_QUEUED says that a receive will have one.

Status peek(Endpoint &self, const weft_recv_op &op, std::uint64_t flags, weft_completion &found)
{
    core::Endpoint &endpoint = core::unwrap(self.endpoint);
    endpoint.worker.progress(); // So that messages which have arrived are seen.
    weft_recv_op look = op;
    look.flags = (flags & (FI_CLAIM | FI_DISCARD)) != 0 ? WEFT_CLAIM : 0;
    // Memory comes first: a claim cannot be taken back.
    const bool keeps = (flags & (FI_CLAIM | FI_DISCARD)) == FI_CLAIM;
    const bool is_new = keeps && self.claimed.try_emplace(op.context).second;
    found.status = core::peek(endpoint, look, found);
    if (is_new && found.status != WEFT_OK)
        self.claimed.erase(op.context);
    if (found.status == WEFT_ERR_NOT_FOUND) {
        found.tag = op.tag;
        found.peer = op.peer;
    } else if (found.status != WEFT_OK) {
        return found.status;
    } else if ((flags & FI_DISCARD) != 0) {
        core::discard(endpoint, found.message);
    } else if (keeps) {
        self.claimed[op.context] = found;
    }
    return WEFT_OK;
}

Status take_claimed(Endpoint &self, const weft_recv_op &op, std::uint64_t flags,
                    weft_completion &found)
{
    // No message has the handle 0, so Weft refuses it.
    if (const auto claim = self.claimed.find(op.context); claim != self.claimed.end())
        found = claim->second;
    core::Endpoint &endpoint = core::unwrap(self.endpoint);
    const Status status = (flags & FI_DISCARD) != 0 ? core::discard(endpoint, found.message)
                                                    : core::claim(endpoint, found.message, op);
    if (status >= 0)
        self.claimed.erase(op.context);
    return status;
}

/// A message that is looked at, and not received, has an entry too.
Status look_and_report(Endpoint &self, const weft_recv_op &op, std::uint64_t flags)
{
    core::Endpoint &endpoint = core::unwrap(self.endpoint);
    auto *entry = endpoint.engine.create<proto::Operation>();
    if (!entry)
        return core::refuse(endpoint.engine.shortage());
    ScopeGuard unused([&] { endpoint.engine.destroy(*entry); });
    weft_completion &found = entry->result = {};
    const Status status = ((flags & FI_PEEK) != 0 ? peek : take_claimed)(self, op, flags, found);
    if (status != WEFT_OK || ((op.flags & WEFT_QUIET) != 0 && found.status == WEFT_OK))
        return status;
    found.context = op.context;
    found.flags = WEFT_RECV | (found.flags & WEFT_DATA);
    endpoint.received.push(*entry);
    unused.keep();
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
    return self.post([&] {
        self.set_peer(op, message.addr);
        return core::guarded(self.endpoint, [&] { return look_and_report(self, op, flags); });
    });
}

} // namespace weft::ofi
