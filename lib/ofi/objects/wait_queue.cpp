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

bool WaitQueue::collect_events()
{
    bool found = false;
    for (EventFeed *feed : feeds)
        found |= feed->collect();
    return found;
}

bool WaitQueue::has_new_completions()
{
    std::uint64_t completions = 0;
    for (const core::CompletionQueue &queue : core::unwrap(worker_).all_queues)
        completions += queue.completions.pushed;
    return std::exchange(completions_seen_, completions) != completions;
}

// libfabric lets a thread sleep beside another queue's unread completions. But one that has come
// since a sleeper looked may be its own. No poll may follow the arming, which it would undo.
bool WaitQueue::arm()
{
    return !collect_events() &&
           core::guarded([&] {
               core::Worker &worker = core::unwrap(worker_);
               const core::WorkerGuard guard(worker);
               const Result<bool> armed = worker.sleep.arm(core::WorkerSleep::Unread::is_ignored);
               return !has_new_completions() && armed && *armed ? WEFT_OK : WEFT_AGAIN;
           }) == WEFT_OK;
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
    // Before they look, so that what is meant for others does not wake them.
    collect_events();
    core::unless_forked(false, [&] {
        const core::WorkerGuard guard(core::unwrap(worker_));
        return has_new_completions();
    });
    const auto wake = [](Sleeper *sleeper) {
        sleeper->event_fd.ring();
        return true;
    };
    std::erase_if(asleep_, [&](Sleeper *sleeper) { return sleeper->is_ready() && wake(sleeper); });
    if (!asleep_.empty() && !arm())
        std::erase_if(asleep_, wake);
}

} // namespace weft::ofi
