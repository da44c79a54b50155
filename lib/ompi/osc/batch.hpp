// SPDX-License-Identifier: BSD-3-Clause
// Reads, writes and atomics that are waited for together.
#pragma once

#include "ompi/osc/error.hpp"

#include <atomic>

namespace weft::ompi::osc {

/// In place of a peer's handle. A rank accesses its own memory within the call.
inline constexpr weft_peer this_process = WEFT_ANY_PEER;

/// A byte of a region.
struct Place {
    weft_peer peer;
    std::uint64_t key;
    std::uint64_t address;

    Place operator+(std::uint64_t bytes) const { return {peer, key, address + bytes}; }
};

/// Posting never throws: the wait reports a refusal too. Any threads may use a batch at once.
class Batch : public Operation {
public:
    void read(const Place &from, void *to, std::size_t length, std::uint32_t flags = 0);
    void write(const Place &to, const void *from, std::size_t length, std::uint32_t flags = 0);
    /// This fills in the members of `op` that name the target.
    void atomic(const Place &at, weft_atomic_op &op);
    /// An atomic on one word. `old` may be null.
    void update(const Place &word, weft_operator op, std::uint64_t operand, std::uint64_t *old,
                std::uint32_t flags = 0);

    /// Counts one more operation, until release().
    void hold() { add_pending(1); }
    virtual void release(int error) { count_down(error); }

    /// Polls until nothing is pending. Gives an error that has occurred since the last wait.
    [[nodiscard]] int wait()
    {
        while (pending_ != 0)
            wait_step();
        return error_ == MPI_SUCCESS ? MPI_SUCCESS : error_.exchange(MPI_SUCCESS);
    }

protected:
    /// True for the last. After that, a thread that waits may destroy the batch.
    bool count_down(int error)
    {
        if (error != MPI_SUCCESS) [[unlikely]]
            error_ = error;
        return add_pending(-1) == 0;
    }

private:
    int add_pending(int change)
    {
        if (opal_using_threads())
            return pending_ += change;
        const int sum = pending_.load(std::memory_order_relaxed) + change;
        pending_.store(sum, std::memory_order_relaxed);
        return sum;
    }

    template <auto call>
    void start(const Place &place, auto &op);
    void complete(const weft_completion &completion) final;

    std::atomic<int> pending_ = 0;
    std::atomic<int> error_ = MPI_SUCCESS;
};

/// Reads one word atomically, and waits for it.
std::uint64_t load(const Place &word);

} // namespace weft::ompi::osc
