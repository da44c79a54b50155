// SPDX-License-Identifier: BSD-3-Clause
#include "ofi/objects/wait_queue.hpp"

#include "ofi/objects/completion_queue.hpp"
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

// Weft lets no one sleep beside an unread completion, and libfabric does if it is another queue's.
bool WaitQueue::collect()
{
    bool has_moved_some = false;
    for (CompletionQueue *queue : queues)
        has_moved_some |= queue->collect();
    for (EventFeed *feed : feeds)
        has_moved_some |= feed->collect();
    return has_moved_some;
}

bool WaitQueue::arm()
{
    // What has come since a sleeper looked may be its news.
    return !collect() && weft_worker_arm(worker_) == WEFT_OK;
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
    collect(); // Before they look, so that another queue's completion does not wake them.
    const auto wake = [](Sleeper *sleeper) {
        sleeper->event_fd.ring();
        return true;
    };
    std::erase_if(asleep_, [&](Sleeper *sleeper) { return sleeper->is_ready() && wake(sleeper); });
    if (!asleep_.empty() && !arm())
        std::erase_if(asleep_, wake);
}

} // namespace weft::ofi
