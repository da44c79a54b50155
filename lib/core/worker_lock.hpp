// SPDX-License-Identifier: BSD-3-Clause
// Keeps the threads that use one worker apart. A sole owner passes with plain loads and stores: the
// progress thread, which comes rarely, pays for both sides' ordering with membarrier(2). With
// several users, or where that call is denied, it is a mutex.
#pragma once

#include "runtime/clock.hpp"
#include "runtime/event_fd.hpp"

#include <atomic>
#include <condition_variable>
#include <mutex>

namespace weft::core {

class WorkerLock {
public:
    /// Before a second thread knows of it.
    void make_mutex() { slow_path_ = is_mutex_ = true; }

    /// In a forked child: enter() throws UsedAfterFork from now on.
    void disable_after_fork() { slow_path_ = is_forked_ = true; }

    bool is_mutex() const { return is_mutex_; }

    // The users' side.

    [[gnu::always_inline]] void enter()
    {
        wanted_.store(true, std::memory_order_relaxed);
        // These pair with the barrier in borrow().
        std::atomic_signal_fence(std::memory_order_seq_cst);
        if (slow_path_.load(std::memory_order_acquire)) [[unlikely]]
            enter_slow();
    }

    [[gnu::always_inline]] void leave()
    {
        if (is_mutex_) [[unlikely]]
            mutex_.unlock();
        else
            wanted_.store(false, std::memory_order_release); // Pairs with the load in is_wanted().
    }

    /// Between leave() and enter(): the mutex is not fair, so this lets in one who is waiting.
    void yield_to_waiter() const;

    /// Leaves the mutex until `signal` is notified, or for `most`.
    void await(std::condition_variable &signal, Duration most);

    // The progress thread's side. It never blocks here, so it can always be stopped.

    /// True if it holds the worker now. The next user to enter takes it back, and rings `recall`.
    bool borrow(const EventFd &recall);
    bool is_wanted() const { return wanted_.load(std::memory_order_acquire); }
    void unlock_for_sleep() { mutex_.unlock(); }
    /// False if it has been taken back meanwhile.
    bool relock_after_sleep();

private:
    [[gnu::cold]] void enter_slow();
    void take_back();

    /// The sole owner is in a call. With a mutex: a user has come since borrow().
    std::atomic<bool> wanted_ = false;
    std::atomic<bool> slow_path_ = false;
    bool is_mutex_ = false;
    bool is_forked_ = false;
    std::mutex mutex_;
    std::atomic<unsigned> queued_ = 0;         ///< Users that have found it locked,
    std::atomic<unsigned> admitted_ = 0;       ///< and those of them that have got it since.
    const EventFd *borrower_wakeup_ = nullptr; ///< While it is borrowed.
};

} // namespace weft::core
