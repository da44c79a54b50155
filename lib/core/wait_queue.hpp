// SPDX-License-Identifier: BSD-3-Clause
// The threads that sleep on a worker with a mutex, so that what one thread does is not lost on the
// others. The first to wait leads: it watches the links, and later ones follow it. A user may be
// asleep on the worker's descriptor besides. All of it is called with the mutex held.
#pragma once

#include "core/wait_fd.hpp"
#include "core/worker_lock.hpp"

namespace weft::core {

class WaitQueue {
public:
    WaitQueue(WorkerLock &lock, std::optional<WaitFd> &wait_fd, EventFd event_fd)
        : lock_(lock), wait_fd_(wait_fd), event_fd_(std::move(event_fd))
    {
    }

    const EventFd &event_fd() const { return event_fd_; }
    bool has_leader() const { return has_leader_; }

    /// Calls `sleep`, which must watch the eventfd, outside the lock.
    void lead(auto &&sleep)
    {
        has_leader_ = true;
        lock_.leave();
        sleep();
        lock_.enter();
        has_leader_ = false;
        if (std::exchange(rung_, false))
            event_fd_.clear();
    }

    void follow(Duration most)
    {
        wake_leader(); // Our poll has disarmed the links.
        lock_.await(followers_, most);
    }

    /// The call that is about to end has armed the descriptor.
    void note_arming() { descriptor_ = Armed::by_this_call; }

    /// A waiter calls this between its polls. It wakes the others only if something has happened,
    /// or sleepers would keep waking each other.
    void pass_on(std::uint64_t event_count)
    {
        if (std::exchange(event_count_, event_count) == event_count)
            return;
        followers_.notify_all();
        wake_leader();
        wake_descriptor();
    }

    /// The call may have left work or set a timer, and its thread no longer looks after either.
    void end_call(std::uint64_t event_count)
    {
        if (std::exchange(event_count_, event_count) != event_count || !has_leader_)
            followers_.notify_all();
        wake_leader();
        if (descriptor_ == Armed::by_this_call)
            descriptor_ = Armed::earlier;
        else
            wake_descriptor();
    }

private:
    enum class Armed { no, by_this_call, earlier };

    void wake_leader()
    {
        if (has_leader_ && !std::exchange(rung_, true))
            event_fd_.ring();
    }

    void wake_descriptor()
    {
        if (std::exchange(descriptor_, Armed::no) != Armed::no && wait_fd_)
            wait_fd_->ring();
    }

    WorkerLock &lock_;
    std::optional<WaitFd> &wait_fd_;
    EventFd event_fd_;
    std::condition_variable followers_;
    bool has_leader_ = false;
    bool rung_ = false;
    Armed descriptor_ = Armed::no;
    std::uint64_t event_count_ = 0; ///< As of the last time that the sleepers were woken.
};

} // namespace weft::core
