// SPDX-License-Identifier: BSD-3-Clause
#include "core/worker_lock.hpp"

#include "runtime/threads.hpp"
#include "runtime/unwinding.hpp"

namespace weft::core {

void WorkerLock::enter_slow()
{
    if (is_forked_)
        throw UsedAfterFork();
    if (!mutex_.try_lock()) {
        ++queued_;
        mutex_.lock();
        ++admitted_;
    }
    take_back();
    if (is_mutex_)
        return;
    slow_path_.store(false, std::memory_order_relaxed);
    mutex_.unlock();
}

void WorkerLock::yield_to_waiter() const
{
    for (const unsigned before = admitted_; queued_ != before && admitted_ == before;)
        std::this_thread::yield();
}

void WorkerLock::take_back()
{
    if (const EventFd *recall = std::exchange(borrower_wakeup_, nullptr))
        recall->ring();
}

void WorkerLock::await(std::condition_variable &signal, Duration most)
{
    std::unique_lock held(mutex_, std::adopt_lock);
    signal.wait_for(held, most);
    held.release(); // NOLINT(bugprone-unused-return-value): the caller goes on holding it
    take_back();
}

bool WorkerLock::borrow(const EventFd &recall)
{
    if ((!is_mutex_ && is_wanted()) || !mutex_.try_lock())
        return false;
    if (is_mutex_) {
        wanted_.store(false, std::memory_order_relaxed);
    } else {
        slow_path_.store(true, std::memory_order_relaxed);
        fence_all_threads();
    }
    // An owner that is inside now missed the store, or waits for the mutex. Its next call opens it.
    if (is_wanted()) {
        mutex_.unlock();
        return false;
    }
    borrower_wakeup_ = &recall;
    return true;
}

bool WorkerLock::relock_after_sleep()
{
    if (!mutex_.try_lock())
        return false;
    if (borrower_wakeup_)
        return true;
    mutex_.unlock();
    return false;
}

} // namespace weft::core
