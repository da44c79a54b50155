// SPDX-License-Identifier: BSD-3-Clause
// What a sleeping thread is woken by, and for how long it sleeps.
#pragma once

#include "runtime/event_fd.hpp"
#include "runtime/signals.hpp"

#include <poll.h>
#include <sys/epoll.h>

#include <algorithm>
#include <chrono>
#include <optional>
#include <span>
#include <system_error>
#include <utility>

namespace weft::ofi {

/// Throws if it cannot be opened.
struct EventFd : weft::EventFd {
    EventFd()
    {
        Result<weft::EventFd> opened = open();
        if (!opened)
            throw std::system_error(errno, std::generic_category());
        weft::EventFd::operator=(std::move(*opened));
    }
};

/// Readable while any descriptor that it watches is. Throws if it cannot be opened.
class Epoll {
public:
    Epoll()
    {
        if (!epoll_)
            throw std::system_error(errno, std::generic_category());
    }

    int descriptor() const { return epoll_.get(); }
    /// Repeating it is harmless.
    bool watch(int source) const
    {
        epoll_event readable = {.events = EPOLLIN, .data = {}};
        return epoll_ctl(descriptor(), EPOLL_CTL_ADD, source, &readable) == 0 || errno == EEXIST;
    }

private:
    Descriptor epoll_ = Descriptor::open(epoll_create1, EPOLL_CLOEXEC);
};

/// The end of a blocking call. From its first sleep on, signals are let in only while it sleeps, so
/// that none can come between two sleeps and be missed.
class Deadline {
public:
    /// A negative timeout never ends.
    explicit Deadline(int milliseconds)
        : endless_(milliseconds < 0), end_(Clock::now() + std::chrono::milliseconds(milliseconds))
    {
    }

    bool has_passed() const { return !endless_ && Clock::now() >= end_; }

    /// Until one of them is readable. False if a signal came instead.
    bool sleep_on(std::span<pollfd> descriptors)
    {
        const std::chrono::nanoseconds left = std::max(end_ - Clock::now(), Clock::duration{});
        const timespec timeout{left.count() / std::nano::den, left.count() % std::nano::den};
        // With a descriptor ready, the kernel would leave a signal pending.
        return !was_signalled() && blocked_ &&
               ppoll(descriptors.data(), descriptors.size(), endless_ ? nullptr : &timeout,
                     &blocked_->previous_mask()) >= 0;
    }

    /// Runs the handlers of the signals that have come.
    bool was_signalled()
    {
        if (!blocked_) {
            blocked_.emplace();
            return false;
        }
        const timespec no_wait{};
        return ppoll(nullptr, 0, &no_wait, &blocked_->previous_mask()) < 0;
    }

private:
    using Clock = std::chrono::steady_clock;
    bool endless_;
    Clock::time_point end_;
    std::optional<BlockedSignals> blocked_;
};

} // namespace weft::ofi
