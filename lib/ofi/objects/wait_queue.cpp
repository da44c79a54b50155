// SPDX-License-Identifier: BSD-3-Clause
#include "ofi/objects/wait_queue.hpp"

#include "core/call.hpp"
#include "ofi/objects/event_feed.hpp"

namespace weft::ofi {

void WaitQueue::prepare(weft_worker *worker)
{
    if (worker_)
        return;
    if (const weft_status status = weft_worker_descriptor(worker, &descriptor_))
        throw std::system_error(-log_and_errno(status), std::generic_category());
    worker_ = worker;
}

bool WaitQueue::has_news()
{
    bool has_events = false;
    for (EventFeed *feed : feeds)
        has_events |= feed->collect();
    const core::WorkerGuard guard(core::unwrap(worker_));
    std::uint64_t completions = 0;
    for (const core::CompletionQueue &queue : core::unwrap(worker_).all_queues)
        completions += queue.completions.pushed;
    return std::exchange(completions_seen_, completions) != completions || has_events;
}

// libfabric lets a thread sleep beside another queue's unread completions. But one that has come
// since a sleeper looked may be its own.
bool WaitQueue::arm()
{
    const weft_status status = core::guarded([&] {
        const core::WorkerGuard guard(core::unwrap(worker_));
        const Result<bool> armed =
            core::unwrap(worker_).sleep.arm(core::WorkerSleep::Unread::is_ignored);
        return armed && *armed ? WEFT_OK : WEFT_AGAIN;
    });
    return status == WEFT_OK && !has_news();
}

bool WaitQueue::admit(Sleeper &sleeper)
{
    sleeper.event_fd.clear();
    if (sleeper.is_ready() || !arm())
        return false;
    if (among_threads_ && std::ranges::count(asleep_, &sleeper) == 0)
        asleep_.push_back(&sleeper);
    return true;
}

void WaitQueue::check() noexcept
{
    if (asleep_.empty())
        return;
    has_news(); // Before they look, so that another queue's completion does not wake them.
    const auto wake = [](Sleeper *sleeper) {
        sleeper->event_fd.ring();
        return true;
    };
    std::erase_if(asleep_, [&](Sleeper *sleeper) { return sleeper->is_ready() && wake(sleeper); });
    if (!asleep_.empty() && !arm())
        std::erase_if(asleep_, wake);
}

} // namespace weft::ofi
