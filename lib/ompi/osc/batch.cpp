// SPDX-License-Identifier: BSD-3-Clause
#include "ompi/osc/batch.hpp"

#include "ompi/lost_peers.hpp"
#include "proto/rma/atomic.hpp"

#include <cstring>

namespace weft::ompi::osc {
namespace {

std::byte *own_bytes(const Place &place) { return reinterpret_cast<std::byte *>(place.address); }

weft_rma_op rma_op(const void *buffer, std::size_t length, std::uint32_t flags)
{
    weft_rma_op op{};
    op.buffer = const_cast<void *>(buffer);
    op.length = length;
    op.flags = flags;
    return op;
}

} // namespace

template <auto call>
void Batch::start(const Place &place, auto &op)
{
    op.peer = place.peer;
    op.key = place.key;
    op.offset = place.address;
    op.context = as_context();
    op.flags |= WEFT_AT_ONCE;
    hold();
    if (lost_peers.refuses_send(place.peer)) [[unlikely]]
        release(MPI_ERR_OTHER);
    else if (const Status status = ompi::post<call>(op); status != WEFT_QUEUED)
        release(status == WEFT_OK ? MPI_SUCCESS : report(status));
}

void Batch::complete(const weft_completion &completion)
{
    release(completion.status == WEFT_OK ? MPI_SUCCESS : report(completion));
}

void Batch::read(const Place &from, void *to, std::size_t length, std::uint32_t flags)
{
    weft_rma_op op = rma_op(to, length, flags);
    if (from.peer == this_process)
        std::memmove(to, own_bytes(from), length);
    else
        start<core::read>(from, op);
}

void Batch::write(const Place &to, const void *from, std::size_t length, std::uint32_t flags)
{
    weft_rma_op op = rma_op(from, length, flags);
    if (to.peer == this_process)
        std::memmove(own_bytes(to), from, length);
    else
        start<core::write>(to, op);
}

void Batch::atomic(const Place &at, weft_atomic_op &op)
{
    if (at.peer != this_process)
        return start<core::atomic>(at, op);
    const proto::AtomicType &type = proto::atomic_types[op.type];
    type.apply(weft_operator(op.op), {own_bytes(at), static_cast<const std::byte *>(op.operand),
                                      static_cast<const std::byte *>(op.compare),
                                      static_cast<std::byte *>(op.result), op.count * type.size});
}

void Batch::update(const Place &word, weft_operator op, std::uint64_t operand, std::uint64_t *old,
                   std::uint32_t flags)
{
    weft_atomic_op update{};
    update.operand = &operand;
    update.result = old;
    update.count = 1;
    update.flags = flags;
    update.op = static_cast<std::uint16_t>(op);
    update.type = WEFT_UINT64;
    atomic(word, update);
}

std::uint64_t load(const Place &word)
{
    std::uint64_t value = 0;
    Batch batch;
    batch.update(word, WEFT_OP_LOAD, 0, &value);
    check(batch.wait());
    return value;
}

} // namespace weft::ompi::osc
