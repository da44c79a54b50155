// SPDX-License-Identifier: BSD-3-Clause
// The threads that sleep until a domain has news for them. The domain is locked in every call.
#pragma once

#include "ofi/objects/event_fd.hpp"

#include <weft/weft.h>

#include <functional>
#include <vector>

namespace weft::ofi {

class EventFeed;

/// It sleeps on its eventfd and on the worker's descriptor.
struct Sleeper {
    std::function<bool()> is_ready; ///< Polls.
    EventFd event_fd{};
};

class WaitQueue {
public:
    explicit WaitQueue(bool among_threads) : among_threads_(among_threads) {}

    /// Before the first, and no sooner: being watched slows the worker's socket. Throws if it
    /// fails.
    void prepare(weft_worker *worker);
    int worker_descriptor() const { return descriptor_; }

    /// Whether it may sleep now.
    bool admit(Sleeper &sleeper);
    void forget(Sleeper &sleeper) { std::erase(asleep_, &sleeper); }

    /// Another thread's call may have brought the news, or taken what would have woken them.
    void check() noexcept;

    std::vector<EventFeed *> feeds;

private:
    /// Polls. Whether there were any events.
    bool collect_events();
    /// Whether any queue has had a completion since the last call. The worker is locked.
    bool has_new_completions();
    bool arm();

    weft_worker *worker_ = nullptr;
    int descriptor_ = -1;
    std::uint64_t completions_seen_ = 0;
    bool among_threads_;
    std::vector<Sleeper *> asleep_;
};

} // namespace weft::ofi
