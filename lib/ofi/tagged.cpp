// SPDX-License-Identifier: BSD-3-Clause
// fi_tagged(3).
#include "ofi/posting.hpp"

#include <rdma/fi_tagged.h>

namespace weft::ofi {
namespace {

/// Adds an entry for a message that was looked at, and not received.
void report(Endpoint &self, const weft_recv_op &op, weft_completion found)
{
    found.context = op.context;
    found.flags = WEFT_RECV | (found.flags & WEFT_DATA);
    if ((op.flags & WEFT_QUIET) == 0 || found.status != WEFT_OK)
        self.receive.queue->held.push_back(found);
}

weft_status peek(Endpoint &self, const weft_recv_op &op, std::uint64_t flags)
{
    // Receives that have ended come first, and messages that have arrived are seen.
    self.receive.queue->collect();
    weft_recv_op look = op;
    look.flags = (flags & (FI_CLAIM | FI_DISCARD)) != 0 ? WEFT_CLAIM : 0;
    weft_completion found{};
    found.status = weft_peek(self.endpoint, &look, &found);
    if (found.status == WEFT_ERR_NOT_FOUND) {
        found.tag = op.tag;
        found.peer = op.peer;
    } else if (found.status != WEFT_OK) {
        return found.status;
    } else if ((flags & FI_DISCARD) != 0) {
        weft_discard(self.endpoint, found.message);
    } else if ((flags & FI_CLAIM) != 0) {
        self.claimed[op.context] = found;
    }
    report(self, op, found);
    return WEFT_OK;
}

weft_status take_claimed(Endpoint &self, const weft_recv_op &op, std::uint64_t flags)
{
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

[[gnu::noinline]] ssize_t peek_or_claim(Endpoint &self, const fi_msg_tagged &message,
                                        std::uint64_t flags)
{
    if ((flags & (FI_PEEK | FI_CLAIM)) == 0 || (flags & (FI_MULTI_RECV | FI_TRIGGER)) != 0)
        return -FI_EBADFLAGS;
    if (!self.receive.queue)
        return -FI_ENOCQ;
    const bool peeks = (flags & FI_PEEK) != 0;
    const Buffers buffers = {message.msg_iov,
                             (flags & (FI_PEEK | FI_DISCARD)) != 0 ? 0 : message.iov_count};
    return guarded([&] {
        return receive(self, buffers, message.addr, message.tag, message.ignore, message.context,
                       self.receive.quietness(flags), [&](weft_endpoint *, const weft_recv_op *op) {
                           return peeks ? peek(self, *op, flags) : take_claimed(self, *op, flags);
                       });
    });
}

ssize_t recv(fid_ep *handle, void *buffer, std::size_t length, void *, fi_addr_t from,
             std::uint64_t tag, std::uint64_t ignore, void *context)
{
    Endpoint &self = as<Endpoint>(handle);
    const iovec whole = one(buffer, length);
    return receive(self, {&whole, 1}, from, tag, ignore, context, self.receive.weft_flags,
                   weft_recv);
}

ssize_t recvv(fid_ep *handle, const iovec *vector, void **, std::size_t count, fi_addr_t from,
              std::uint64_t tag, std::uint64_t ignore, void *context)
{
    Endpoint &self = as<Endpoint>(handle);
    return receive(self, {vector, count}, from, tag, ignore, context, self.receive.weft_flags,
                   weft_recv);
}

ssize_t recvmsg(fid_ep *handle, const fi_msg_tagged *message, std::uint64_t flags)
{
    Endpoint &self = as<Endpoint>(handle);
    if ((flags & (FI_PEEK | FI_CLAIM | FI_DISCARD | FI_MULTI_RECV | FI_TRIGGER)) != 0) [[unlikely]]
        return peek_or_claim(self, *message, flags);
    return receive(self, {message->msg_iov, message->iov_count}, message->addr, message->tag,
                   message->ignore, message->context, self.receive.quietness(flags), weft_recv);
}

ssize_t send_one(fid_ep *handle, const void *buffer, std::size_t length, void *, fi_addr_t to,
                 std::uint64_t tag, void *context)
{
    Endpoint &self = as<Endpoint>(handle);
    const iovec whole = one(buffer, length);
    return send(self, {&whole, 1}, to, tag, 0, context, self.transmit.weft_flags);
}

ssize_t sendv(fid_ep *handle, const iovec *vector, void **, std::size_t count, fi_addr_t to,
              std::uint64_t tag, void *context)
{
    Endpoint &self = as<Endpoint>(handle);
    return send(self, {vector, count}, to, tag, 0, context, self.transmit.weft_flags);
}

ssize_t senddata(fid_ep *handle, const void *buffer, std::size_t length, void *, std::uint64_t data,
                 fi_addr_t to, std::uint64_t tag, void *context)
{
    Endpoint &self = as<Endpoint>(handle);
    const iovec whole = one(buffer, length);
    return send(self, {&whole, 1}, to, tag, data, context, WEFT_DATA | self.transmit.weft_flags);
}

ssize_t sendmsg(fid_ep *handle, const fi_msg_tagged *message, std::uint64_t flags)
{
    Endpoint &self = as<Endpoint>(handle);
    if ((flags & unsupported_transmit_flags) != 0)
        return -FI_EBADFLAGS;
    return send(self, {message->msg_iov, message->iov_count}, message->addr, message->tag,
                message->data, message->context, self.send_flags(flags));
}

ssize_t inject(fid_ep *handle, const void *buffer, std::size_t length, fi_addr_t to,
               std::uint64_t tag)
{
    const iovec whole = one(buffer, length);
    return send(as<Endpoint>(handle), {&whole, 1}, to, tag, 0, nullptr, injected);
}

ssize_t injectdata(fid_ep *handle, const void *buffer, std::size_t length, std::uint64_t data,
                   fi_addr_t to, std::uint64_t tag)
{
    const iovec whole = one(buffer, length);
    return send(as<Endpoint>(handle), {&whole, 1}, to, tag, data, nullptr, WEFT_DATA | injected);
}

} // namespace

fi_ops_tagged tagged_operations = {
    .size = sizeof tagged_operations,
    .recv = recv,
    .recvv = recvv,
    .recvmsg = recvmsg,
    .send = send_one,
    .sendv = sendv,
    .sendmsg = sendmsg,
    .inject = inject,
    .senddata = senddata,
    .injectdata = injectdata,
};

} // namespace weft::ofi
