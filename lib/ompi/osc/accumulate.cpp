// SPDX-License-Identifier: BSD-3-Clause
#include "ompi/osc/accumulate.hpp"

#include "ompi/osc/lock.hpp"
#include "ompi/osc/reduction.hpp"

#include <bit>
#include <cstring>

namespace weft::ompi::osc {
namespace {

/// An accumulate whose buffers are packed.
class Update {
public:
    Update(Access &access, const Accumulate &call, ompi_datatype_t *type, std::size_t length)
        : reduction_(call.op, type), compare_(call.compare), length_(length),
          operands_(call.op == MPI_NO_OP ? nullptr : access.source(call.origin)),
          results_(call.result ? access.destination(*call.result, length) : nullptr)
    {
    }

    /// False if Weft's atomics cannot do it.
    bool post_atomics(Batch &batch, const RemoteBuffer &remote, const Piece &piece) const
    {
        const std::size_t size = reduction_.element->super.size;
        if (!reduction_.atomic_type || ((piece.place.address | piece.length) & (size - 1)) != 0)
            return false;
        for (std::size_t done = 0; done < piece.length; done += WEFT_MAX_ATOMIC) {
            const std::size_t offset = piece.offset + done;
            const std::size_t length = std::min<std::size_t>(piece.length - done, WEFT_MAX_ATOMIC);
            weft_atomic_op op{};
            op.operand = operands_ ? operands_ + offset : nullptr;
            op.compare = compare_;
            op.result = results_ ? results_ + offset : nullptr;
            op.count = length >> std::countr_zero(size);
            op.flags = remote.flags_for(offset + length);
            op.op =
                static_cast<std::uint16_t>(compare_ ? WEFT_OP_SWAP_IF_EQ : reduction_.atomic_op);
            op.type = static_cast<std::uint16_t>(*reduction_.atomic_type);
            batch.atomic(piece.place + done, op);
        }
        return true;
    }

    /// Reads the pieces, changes them here, and writes them back.
    void apply_locked(Window &window, int rank, std::span<const Piece> pieces) const
    {
        std::vector<std::byte> old(length_);
        const ScopedLock lock(window, rank, offsetof(Control, accumulate_lock),
                              LockMode::exclusive);
        Batch batch;
        for (const Piece &piece : pieces)
            batch.read(piece.place, &old[piece.offset], piece.length, WEFT_MORE);
        check(batch.wait());
        if (operands_ && (!compare_ || std::memcmp(old.data(), compare_, length_) == 0))
            write_back(pieces, old);
        // Last, since programs give one buffer for the result and for an operand.
        if (results_)
            for (const Piece &piece : pieces)
                std::memcpy(results_ + piece.offset, &old[piece.offset], piece.length);
    }

private:
    void write_back(std::span<const Piece> pieces, std::vector<std::byte> values) const
    {
        if (reduction_.op == MPI_REPLACE)
            std::memcpy(values.data(), operands_, length_);
        else
            reduction_.apply(operands_, values);
        Batch batch;
        for (const Piece &piece : pieces)
            batch.write(piece.place, &values[piece.offset], piece.length, WEFT_MORE);
        check(batch.wait());
    }

    Reduction reduction_;
    const void *compare_;
    std::size_t length_;
    const std::byte *operands_;
    std::byte *results_;
};

} // namespace

void accumulate(Access &access, const Accumulate &call, const TargetBuffer &target)
{
    const std::size_t length = call.op == MPI_NO_OP ? target.length() : call.origin.length();
    const RemoteBuffer remote(access.window(), target, length);
    const Update update(access, call, target.type, length);
    access.start([&](Batch &batch) {
        std::vector<Piece> others;
        remote.for_each_piece([&](const Piece &piece) {
            if (!update.post_atomics(batch, remote, piece))
                others.push_back(piece);
        });
        if (!others.empty())
            update.apply_locked(access.window(), target.rank, others);
    });
}

} // namespace weft::ompi::osc
