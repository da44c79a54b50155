// SPDX-License-Identifier: BSD-3-Clause
// Handing completions to their operations.
#include "ompi/context.hpp"

#include <array>
#include <thread>

namespace weft::ompi {
namespace {

/// What remains of the last poll. If an operation calls progress(), that goes on with these.
std::span<const weft_completion> undelivered;
std::recursive_mutex delivering;

[[gnu::noinline]] int deliver(std::span<const weft_completion> completions)
{
    for (undelivered = completions; !undelivered.empty();) {
        const weft_completion &completion = undelivered.front();
        undelivered = undelivered.subspan(1);
        static_cast<Operation *>(completion.context)->complete(completion);
    }
    undelivered = {};
    return static_cast<int>(completions.size());
}

[[gnu::noinline, gnu::flatten]] int poll_and_deliver()
{
    if (!undelivered.empty()) [[unlikely]]
        return deliver(undelivered);
    std::array<weft_completion, 64> polled;
    const std::size_t count = core::poll(context.cq, polled);
    return count == 0 ? 0 : deliver({polled.data(), count});
}

[[gnu::noinline]] int progress_among_threads()
{
    const std::unique_lock lock(delivering, std::try_to_lock);
    if (!lock) {
        std::this_thread::yield();
        return 0;
    }
    // A thread that polls without pause would keep the worker from those that want to post.
    core::unwrap(context.worker).lock.yield_to_waiter();
    return poll_and_deliver();
}

} // namespace

int progress() { return opal_using_threads() ? progress_among_threads() : poll_and_deliver(); }

} // namespace weft::ompi
