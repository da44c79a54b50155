// SPDX-License-Identifier: BSD-3-Clause
// Reads, writes and atomics that are waited for together.
#pragma once

#include "ompi/osc/error.hpp"

#include <atomic>

namespace weft::ompi::osc {

/// A byte of a peer's region.
struct Place {
    weft_peer peer;
    std::uint64_t key;
    std::uint64_t address;

    Place operator+(std::uint64_t bytes) const { return {peer, key, address + bytes}; }
};

/// Posting never throws: the wait reports a refusal too. Any threads may use a batch at once.
class Batch : public Operation {
public:
    void read(const Place &from, void *to, std::size_t length, std::uint32_t flags = 0)
    {
        start<core::read>(from, rma_op(to, length, flags));
    }

    void write(const Place &to, const void *from, std::size_t length, std::uint32_t flags = 0)
    {
        start<core::write>(to, rma_op(const_cast<void *>(from), length, flags));
    }

    void atomic(const Place &at, const weft_atomic_op &op) { start<core::atomic>(at, op); }

    /// An atomic on one word. `old` may be null.
    void update(const Place &word, weft_operator op, std::uint64_t operand, std::uint64_t *old);

    /// Counts one more operation, until release().
    void hold() { ++pending_; }
    virtual void release(int error) { count_down(error); }

    /// Polls until nothing is pending. Gives an error that has occurred since the last wait.
    [[nodiscard]] int wait()
    {
        for (unsigned step = 1; pending_ != 0; ++step)
            wait_step(step);
        return error_ == MPI_SUCCESS ? MPI_SUCCESS : error_.exchange(MPI_SUCCESS);
    }

protected:
    /// True for the last. After that, a thread that waits may destroy the batch.
    bool count_down(int error)
    {
        if (error != MPI_SUCCESS) [[unlikely]]
            error_ = error;
        return --pending_ == 0;
    }

private:
    static weft_rma_op rma_op(void *buffer, std::size_t length, std::uint32_t flags)
    {
        weft_rma_op op{};
        op.buffer = buffer;
        op.length = length;
        op.flags = flags;
        return op;
    }

    template <auto call>
    void start(const Place &place, auto op)
    {
        op.peer = place.peer;
        op.key = place.key;
        op.offset = place.address;
        op.context = as_context();
        op.flags |= WEFT_AT_ONCE;
        hold();
        if (const Status status = ompi::post<call>(op); status != WEFT_QUEUED)
            release(status == WEFT_OK ? MPI_SUCCESS : report(status));
    }

    void complete(const weft_completion &completion) final;

    std::atomic<std::uint32_t> pending_ = 0;
    std::atomic<int> error_ = MPI_SUCCESS;
};

/// Reads one word atomically, and waits for it.
std::uint64_t load(const Place &word);

} // namespace weft::ompi::osc
