// SPDX-License-Identifier: BSD-3-Clause
// Locks and flushes.
#include "ompi/osc/epochs.hpp"
#include "ompi/osc/lock.hpp"

namespace weft::ompi::osc {
namespace {

constexpr std::size_t epoch_lock = offsetof(Control, epoch_lock);

void begin_access(Window &window, int rank, LockMode mode, int promises)
{
    if ((promises & MPI_MODE_NOCHECK) == 0) {
        acquire(window, rank, epoch_lock, mode);
        window.target(rank).grant =
            mode == LockMode::exclusive ? Grant::exclusive_lock : Grant::shared_lock;
    }
}

int wait_for_all(Window &window, int error = MPI_SUCCESS)
{
    for (Target &target : window.targets)
        error = first_error(error, target.accesses.wait());
    return error;
}

} // namespace

void lock(Window &window, int type, int rank, int promises)
{
    Target &target = window.target(rank);
    {
        const auto guard = lock_if_threaded(window.mutex);
        require(window.is_between_epochs() || window.epoch == Epoch::lock, MPI_ERR_RMA_SYNC);
        require(target.grant == Grant::none, MPI_ERR_RMA_SYNC);
        window.epoch = Epoch::lock;
        ++window.locked_targets;
        target.grant = Grant::without_lock;
    }
    const LockMode mode = type == MPI_LOCK_EXCLUSIVE ? LockMode::exclusive : LockMode::shared;
    try {
        begin_access(window, rank, mode, promises);
    } catch (const MpiError &) {
        unlock(window, rank);
        throw;
    }
}

void unlock(Window &window, int rank)
{
    require(window.epoch == Epoch::lock && window.target(rank).grant != Grant::none,
            MPI_ERR_RMA_SYNC);
    const int error = end_access(window, rank);
    if (const auto guard = lock_if_threaded(window.mutex); --window.locked_targets == 0)
        window.epoch = Epoch::none;
    sync(window);
    check(error);
}

void lock_all(Window &window, int promises)
{
    require(window.is_between_epochs(), MPI_ERR_RMA_SYNC);
    window.epoch = Epoch::lock_all;
    try {
        // One after the other. Two ranks that took them in different orders could each wait behind
        // a writer that waits for the other.
        for (int rank = 0; rank < window.size(); ++rank) {
            window.target(rank).grant = Grant::without_lock;
            begin_access(window, rank, LockMode::shared, promises);
        }
    } catch (const MpiError &) {
        unlock_all(window);
        throw;
    }
}

void unlock_all(Window &window)
{
    require(window.epoch == Epoch::lock_all, MPI_ERR_RMA_SYNC);
    check(end_all_access(window));
}

int end_access(Window &window, int rank)
{
    Target &target = window.target(rank);
    const int error = target.accesses.wait();
    const Grant grant = target.grant.exchange(Grant::none);
    if (grant == Grant::shared_lock || grant == Grant::exclusive_lock)
        release(window, rank, epoch_lock,
                grant == Grant::exclusive_lock ? LockMode::exclusive : LockMode::shared);
    return error;
}

int end_all_access(Window &window)
{
    int error = MPI_SUCCESS;
    for (int rank = 0; rank < window.size(); ++rank)
        error = first_error(error, end_access(window, rank));
    window.epoch = Epoch::none;
    sync(window);
    return wait_for_all(window, error);
}

void sync(Window &)
{
    wait_step();
    std::atomic_thread_fence(std::memory_order_seq_cst);
}

void flush(Window &window, int rank)
{
    Target &target = window.accessible(rank);
    sync(window);
    check(target.accesses.wait());
}

void flush_all(Window &window)
{
    require(window.epoch != Epoch::none, MPI_ERR_RMA_SYNC);
    sync(window);
    check(wait_for_all(window));
}

} // namespace weft::ompi::osc
