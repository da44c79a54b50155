// SPDX-License-Identifier: BSD-3-Clause
#include "ompi/osc/lock.hpp"

#include <chrono>
#include <thread>

namespace weft::ompi::osc {
namespace {

/// A lock does not name its holder, and a dead one never releases it. So a rank that has waited for
/// long reads a word from each rank in turn, which fails if that rank has died.
class HolderWatch {
public:
    void check_when_due(Window &window)
    {
        if (Steady::now() < due_)
            return;
        load(window.control_of(next_, 0));
        next_ = (next_ + 1) % window.size();
        due_ = Steady::now() + std::chrono::milliseconds(10);
    }

private:
    using Steady = std::chrono::steady_clock;

    Steady::time_point due_ = Steady::now() + std::chrono::seconds(1);
    int next_ = 0;
};

/// A writer waits for all earlier requests, and a reader for the earlier writers. When the count of
/// readers carries, that acts as one more writer, in both words.
bool is_granted(std::uint64_t ticket, std::uint64_t releases, LockMode mode)
{
    return mode == LockMode::exclusive ? releases == ticket : releases >> 32 == ticket >> 32;
}

} // namespace

void acquire(Window &window, int rank, std::size_t lock, LockMode mode)
{
    const Place words = window.control_of(rank, lock);
    const Place releases_word = words + offsetof(LockWords, releases);
    std::uint64_t ticket = 0, releases = 0;
    Batch batch;
    batch.update(words + offsetof(LockWords, requests), WEFT_OP_SUM,
                 static_cast<std::uint64_t>(mode), &ticket, WEFT_MORE);
    batch.update(releases_word, WEFT_OP_LOAD, 0, &releases);
    check(batch.wait());
    if (is_granted(ticket, releases, mode))
        return;
    HolderWatch watch;
    while (!is_granted(ticket, load(releases_word), mode)) {
        // The holder, or a waiter that is ahead, may need this core.
        std::this_thread::yield();
        wait_step();
        watch.check_when_due(window);
    }
}

void release(Window &window, int rank, std::size_t lock, LockMode mode)
{
    window.target(rank).accesses.update(
        window.control_of(rank, lock + offsetof(LockWords, releases)), WEFT_OP_SUM,
        static_cast<std::uint64_t>(mode), nullptr);
}

} // namespace weft::ompi::osc
