// SPDX-License-Identifier: BSD-3-Clause
// The process's one Weft endpoint, which the PML opens and the components share.
#pragma once

#include "core/call.hpp"
#include "ompi/compat.h"

#include <atomic>
#include <mutex>
#include <optional>

namespace weft::ompi {

/// All null unless the job has selected the PML. The worker has WEFT_BACKGROUND, and also
/// WEFT_THREAD_SAFE if opal_using_threads(), which is under MPI_THREAD_MULTIPLE.
struct Context {
    weft_runtime *runtime = nullptr;
    weft_worker *worker = nullptr;
    weft_endpoint *endpoint = nullptr; ///< Its tagged messages are the PML's.
    weft_cq *cq = nullptr;             ///< Only progress() reads it.

    bool is_open() const { return endpoint != nullptr; }
};

inline constinit Context context;

/// The `context` of whatever is posted on the endpoint must point to one of these, even with
/// WEFT_QUIET. A write or an atomic must not have WEFT_DATA, whose completion has no such context.
class Operation {
public:
    /// progress() calls this after its poll has returned, so it may post, and call progress().
    /// Completions come in order, and on one thread at a time.
    virtual void complete(const weft_completion &completion) = 0;

    void *as_context() { return this; }

protected:
    ~Operation() = default;
};

/// Polls once, and returns how many operations it completed. opal_progress calls it too.
int progress();

/// One step of a call that waits or polls. Most poll only Weft, and a few let the rest of Open MPI
/// make progress. The count runs on across calls, so that a loop of short calls does that too.
inline void wait_step()
{
    static constinit std::atomic<unsigned> steps = 0;
    const unsigned step = steps.load(std::memory_order_relaxed) + 1;
    steps.store(step, std::memory_order_relaxed); // Threads may lose a step, which does no harm.
    constexpr unsigned steps_per_opal_progress = 32;
    if (step % steps_per_opal_progress != 0) [[likely]]
        progress();
    else
        opal_progress();
}

template <auto call>
[[gnu::cold, gnu::noinline]] Status poll_and_post_again(auto op)
{
    Status status = WEFT_AGAIN;
    while (status == WEFT_AGAIN) {
        wait_step();
        status = core::post<call>(context.endpoint, &op);
    }
    return status;
}

/// Makes a call of core/post.hpp, such as `post<core::send>(op)`, and polls while it has no room.
/// Rare paths take `op` by value, here and elsewhere, so that it can stay in registers.
template <auto call>
[[gnu::always_inline]] inline Status post(const auto &op)
{
    const Status status = core::post<call>(context.endpoint, &op);
    return status == WEFT_AGAIN ? poll_and_post_again<call>(op) : status;
}

/// This process's job, and its rank in MPI_COMM_WORLD.
inline opal_process_name_t own_name() { return ompi_proc_local()->super.proc_name; }

/// Asks the launcher for the address at first use. Empty, with the cause printed, if that fails.
std::optional<weft_peer> peer_of(ompi_proc_t &proc);

// These return the MPI error class of a failure, and print Weft's line, once for each status.

/// For the call that this thread has just made.
[[gnu::cold, gnu::noinline]] int report(Status refusal);
[[gnu::cold]] int report(const weft_completion &failed);
[[gnu::cold]] int report(Status status, std::string_view line);

/// Locks only under MPI_THREAD_MULTIPLE.
inline std::unique_lock<std::mutex> lock_if_threaded(std::mutex &mutex)
{
    return opal_using_threads() ? std::unique_lock(mutex) : std::unique_lock<std::mutex>();
}

} // namespace weft::ompi
