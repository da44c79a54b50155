// SPDX-License-Identifier: BSD-3-Clause
// The C ABI: messages.
#include "api/entry.hpp"
#include "core/post_short.hpp"

using namespace weft;
using namespace weft::core;

weft_status weft_send(weft_endpoint *endpoint, const weft_send_op *op)
{
    return guarded(endpoint, [=] { return unwrap(endpoint).send(*op); });
}

weft_status weft_recv(weft_endpoint *endpoint, const weft_recv_op *op)
{
    return guarded(endpoint, [=] { return unwrap(endpoint).recv(*op); });
}

weft_status weft_send_burst(weft_endpoint *endpoint, const weft_send_op *ops, size_t count,
                            size_t *accepted)
{
    return guarded(endpoint, [=] { return unwrap(endpoint).send_burst({ops, count}, *accepted); });
}

weft_status weft_recv_burst(weft_endpoint *endpoint, const weft_recv_op *ops, size_t count,
                            size_t *accepted)
{
    return guarded(endpoint, [=] { return unwrap(endpoint).recv_burst({ops, count}, *accepted); });
}

weft_status weft_recv_multi(weft_endpoint *endpoint, const weft_recv_op *op, size_t min_free)
{
    return guarded(endpoint, [=] { return unwrap(endpoint).recv_multi(*op, min_free); });
}

weft_status weft_peek(weft_endpoint *endpoint, const weft_recv_op *op, weft_completion *found)
{
    return guarded(endpoint, [=] { return unwrap(endpoint).peek(*op, *found); });
}

weft_status weft_claim(weft_endpoint *endpoint, weft_message message, const weft_recv_op *op)
{
    return guarded(endpoint, [=] { return unwrap(endpoint).claim(message, *op); });
}

weft_status weft_discard(weft_endpoint *endpoint, weft_message message)
{
    return guarded(endpoint, [=] { return unwrap(endpoint).discard(message); });
}

weft_status weft_cancel(weft_endpoint *endpoint, const void *context)
{
    return guarded(endpoint, [=] { return unwrap(endpoint).cancel(context); });
}
