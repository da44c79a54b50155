// SPDX-License-Identifier: BSD-3-Clause
// How a worker sleeps and is woken. doc/waiting.md has the rules.
#pragma once

#include "core/wait_queue.hpp"
#include "runtime/clock.hpp"

#include <memory>
#include <vector>

namespace weft::core {

class Worker;

class WorkerSleep {
public:
    struct Plan {
        std::vector<pollfd> descriptors; ///< The caller's eventfd is last. Empty: poll again first.
        Instant until;
    };

    explicit WorkerSleep(Worker &owner) : worker_(owner) {}

    /// Lets several threads sleep on the worker. Its lock must be a mutex.
    Result<> share_among_threads();
    /// For a thread that sleeps by itself. Call it straight after a poll.
    Plan plan(Instant now, const EventFd *event_fd) noexcept;
    /// Sleeps until `limit` at the latest. True if there is work, and false if only time passed.
    bool sleep(Instant now, Instant limit);
    /// Between the polls of a wait: runs the feeder, and gives other threads the lock.
    void yield_lock();
    /// Wakes the threads that a call under the mutex may have brought news for.
    void end_locked_call() { wait_queue_->end_call(event_count()); }

    /// For a user's own sleep. It is made on first use, because being watched slows a socket.
    Result<int> descriptor();
    /// Adds a source of work to that descriptor, if it exists.
    Result<> watch(int source) const { return wait_fd_ ? wait_fd_->watch(source) : Result<>(); }
    enum class Unread : bool { forbids_sleep, is_ignored };
    /// False if the user has to poll first.
    Result<bool> arm(Unread completions);
    /// For threads that push to a ring which the worker reads. It is made on first use.
    Result<Waker *> waker();

    /// When the worker was last polled, or when the thread that sleeps on it wakes.
    Instant active_until() const { return active_until_.load(std::memory_order_relaxed); }
    void set_active_until(Instant until) { active_until_.store(until, std::memory_order_relaxed); }

private:
    /// Arms the links after a poll, and returns when the next poll is due if they stay quiet.
    Instant arm_links(Instant now);
    /// A number that changes whenever something that a user may be waiting for happens.
    std::uint64_t event_count();

    Worker &worker_;
    std::unique_ptr<Waker> waker_;
    std::optional<WaitFd> wait_fd_;
    std::uint64_t events_at_arm_ = 0;
    Backoff backoff_;
    std::atomic<Instant> active_until_{};
    std::unique_ptr<WaitQueue> wait_queue_; ///< If the lock is a mutex.
};

} // namespace weft::core
