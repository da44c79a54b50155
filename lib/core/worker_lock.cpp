// SPDX-License-Identifier: BSD-3-Clause
#include "core/worker_lock.hpp"

#include "runtime/unwinding.hpp"

#include <linux/membarrier.h>
#include <sys/syscall.h>

#include <thread>

namespace weft::core {
namespace {

long membarrier(membarrier_cmd command) { return syscall(SYS_membarrier, command, 0, 0); }

/// As if each of the process's threads ran a fence.
void fence_all_threads()
{
    // Registering takes milliseconds, which only a progress thread can spare.
    if (membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED) == 0 ||
        (membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) == 0 &&
         membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED) == 0))
        return;
    // A filter came after the worker was opened. No processor holds a store back for this long.
    std::atomic_thread_fence(std::memory_order_seq_cst);
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
}

} // namespace

bool WorkerLock::can_be_asymmetric()
{
    const long commands = membarrier(MEMBARRIER_CMD_QUERY);
    return commands > 0 && (commands & MEMBARRIER_CMD_PRIVATE_EXPEDITED) != 0;
}

void WorkerLock::enter_slow()
{
    if (is_locked_out_)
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
