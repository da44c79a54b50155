// SPDX-License-Identifier: BSD-3-Clause
// fi_msg(3).
#include "ofi/posting.hpp"

namespace weft::ofi {
namespace {

ssize_t receive_untagged(Endpoint &self, Buffers buffers, fi_addr_t from, void *context,
                         std::uint64_t flags)
{
    return receive(self, buffers, from, 0, 0, context,
                   WEFT_UNTAGGED | self.receive.quietness(flags),
                   [&](weft_endpoint *endpoint, const weft_recv_op *op) {
                       return (flags & FI_MULTI_RECV) != 0
                                  ? weft_recv_multi(endpoint, op, self.min_multi_receive)
                                  : weft_recv(endpoint, op);
                   });
}

ssize_t recvv(fid_ep *handle, const iovec *vector, void **, std::size_t count, fi_addr_t from,
              void *context)
{
    Endpoint &self = as<Endpoint>(handle);
    return receive_untagged(self, {vector, count}, from, context, self.receive.op_flags);
}

ssize_t recv(fid_ep *handle, void *buffer, std::size_t length, void *, fi_addr_t from,
             void *context)
{
    const iovec whole = one(buffer, length);
    return recvv(handle, &whole, nullptr, 1, from, context);
}

ssize_t recvmsg(fid_ep *handle, const fi_msg *message, std::uint64_t flags)
{
    if ((flags & (FI_PEEK | FI_CLAIM | FI_DISCARD | FI_TRIGGER)) != 0)
        return -FI_EBADFLAGS;
    return receive_untagged(as<Endpoint>(handle), {message->msg_iov, message->iov_count},
                            message->addr, message->context, flags);
}

ssize_t sendv(fid_ep *handle, const iovec *vector, void **, std::size_t count, fi_addr_t to,
              void *context)
{
    Endpoint &self = as<Endpoint>(handle);
    return send(self, {vector, count}, to, 0, 0, context, WEFT_UNTAGGED | self.transmit.weft_flags);
}

ssize_t send_one(fid_ep *handle, const void *buffer, std::size_t length, void *, fi_addr_t to,
                 void *context)
{
    const iovec whole = one(buffer, length);
    return sendv(handle, &whole, nullptr, 1, to, context);
}

ssize_t senddata(fid_ep *handle, const void *buffer, std::size_t length, void *, std::uint64_t data,
                 fi_addr_t to, void *context)
{
    Endpoint &self = as<Endpoint>(handle);
    const iovec whole = one(buffer, length);
    return send(self, {&whole, 1}, to, 0, data, context,
                WEFT_UNTAGGED | WEFT_DATA | self.transmit.weft_flags);
}

ssize_t sendmsg(fid_ep *handle, const fi_msg *message, std::uint64_t flags)
{
    Endpoint &self = as<Endpoint>(handle);
    if ((flags & unsupported_transmit_flags) != 0)
        return -FI_EBADFLAGS;
    return send(self, {message->msg_iov, message->iov_count}, message->addr, 0, message->data,
                message->context, WEFT_UNTAGGED | self.send_flags(flags));
}

ssize_t inject(fid_ep *handle, const void *buffer, std::size_t length, fi_addr_t to)
{
    const iovec whole = one(buffer, length);
    return send(as<Endpoint>(handle), {&whole, 1}, to, 0, 0, nullptr, WEFT_UNTAGGED | injected);
}

ssize_t injectdata(fid_ep *handle, const void *buffer, std::size_t length, std::uint64_t data,
                   fi_addr_t to)
{
    const iovec whole = one(buffer, length);
    return send(as<Endpoint>(handle), {&whole, 1}, to, 0, data, nullptr,
                WEFT_UNTAGGED | WEFT_DATA | injected);
}

} // namespace

fi_ops_msg message_operations = {
    .size = sizeof message_operations,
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
