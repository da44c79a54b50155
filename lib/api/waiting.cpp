// SPDX-License-Identifier: BSD-3-Clause
// The C ABI: waiting.
#include "api/entry.hpp"

using namespace weft;
using namespace weft::core;

weft_status weft_worker_descriptor(weft_worker *worker, int *fd)
{
    return guarded({worker, fd}, [&] {
        const WorkerGuard guard(unwrap(worker));
        return store_result(unwrap(worker).sleep.descriptor(), fd, std::identity());
    });
}

weft_status weft_worker_arm(weft_worker *worker)
{
    return guarded([&] {
        const WorkerGuard guard(unwrap(worker));
        const Result<bool> armed = unwrap(worker).sleep.arm(WorkerSleep::Unread::forbids_sleep);
        if (!armed)
            return refuse(armed.error());
        return *armed ? WEFT_OK : WEFT_AGAIN;
    });
}

size_t weft_wait(weft_cq *cq, weft_completion *completions, size_t capacity, int timeout_ms)
{
    return unless_forked(std::size_t{0}, [&] {
        CompletionQueue &queue = unwrap(cq);
        const WorkerGuard guard(queue.worker);
        std::size_t filled = 0;
        const auto poll = [&] {
            filled = queue.poll({completions, capacity});
            return filled != 0 || (capacity == 0 && queue.has_unread());
        };
        if (poll() || timeout_ms == 0)
            return filled;
        const Instant deadline = timeout_ms < 0 ? Instant::max()
                                                : queue.worker.runtime.clock->now() +
                                                      std::chrono::milliseconds(timeout_ms);
        ++queue.waiters;
        queue.worker.wait_until(poll, deadline);
        --queue.waiters;
        return filled;
    });
}
