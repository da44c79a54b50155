// SPDX-License-Identifier: BSD-3-Clause
// The threads that sleep until a domain has news for them. The domain is locked in every call.
#pragma once

#include "ofi/objects/descriptors.hpp"
#include "ofi/objects/domain_worker.hpp"

#include <deque>
#include <functional>
#include <vector>

namespace weft::ofi {

class EventFeed;

/// It sleeps on its eventfd and on the workers' descriptors.
struct Sleeper {
    std::function<bool()> is_ready; ///< Polls.
    EventFd event_fd = open_event_fd();
};

class WaitQueue {
public:
    explicit WaitQueue(const std::deque<DomainWorker> &workers) : workers_(workers) {}

    /// Before the first, and no sooner: being watched slows a worker's socket. Throws if it fails.
    void prepare();
    /// Wakes all, so that they sleep on those too.
    void note_new_workers();
    /// Of the workers, in their order.
    const std::vector<int> &descriptors() const { return descriptors_; }

    /// Whether it may sleep now.
    bool admit(Sleeper &sleeper);
    void forget(Sleeper &sleeper) { std::erase(asleep_, &sleeper); }

    /// Another thread's call may have brought the news, or taken what would have woken them.
    void check() noexcept;

    std::vector<EventFeed *> feeds;

private:
    /// Polls. Whether there were any events.
    bool collect_events();
    /// Whether any queue of that worker has had a completion since the last call. It is locked.
    bool has_new_completions(std::size_t index);
    bool arm();
    void wake_all();

    const std::deque<DomainWorker> &workers_;
    std::vector<int> descriptors_;
    std::vector<std::uint64_t> completions_seen_;
    std::vector<Sleeper *> asleep_;
};

} // namespace weft::ofi
