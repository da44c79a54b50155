// SPDX-License-Identifier: BSD-3-Clause
// How a front end, the C ABI or the libfabric provider, calls into the core: from a handle to its
// object, under the worker's lock if it is shared, and with no exception coming back.
#pragma once

#include "core/post.hpp"

#include <exception>

namespace weft::core {

inline Runtime &unwrap(weft_runtime *handle) { return *reinterpret_cast<Runtime *>(handle); }
inline Worker &unwrap(weft_worker *handle) { return *reinterpret_cast<Worker *>(handle); }
inline CompletionQueue &unwrap(weft_cq *handle)
{
    return *reinterpret_cast<CompletionQueue *>(handle);
}
inline Counter &unwrap(weft_counter *handle) { return *reinterpret_cast<Counter *>(handle); }
inline Endpoint &unwrap(weft_endpoint *handle) { return *reinterpret_cast<Endpoint *>(handle); }
inline Status status_of(Status status) { return status; }
inline Status status_of(const Result<> &result)
{
    return result ? WEFT_OK : refuse(result.error());
}

/// Runs the body of a call. No exception gets past it.
Status guarded(auto &&body) noexcept
{
    try {
        return status_of(body());
    } catch (const std::exception &shortage) {
        return refuse(shortage);
    }
}

/// The body of a call that returns no status. In a forked child it gives `otherwise`.
template <typename Value>
Value unless_forked(Value otherwise, auto &&body) noexcept
try {
    return body();
} catch (const UsedAfterFork &forked) {
    refuse(forked);
    return otherwise;
}

[[gnu::noinline]] Status guarded_locked(auto body, Worker &worker) noexcept
{
    return unless_forked(Status{WEFT_ERR_INVALID}, [&] {
        const WorkerGuard guard(worker);
        return guarded(body);
    });
}

/// A post: guarded, and within a WorkerGuard. A worker with one thread pays only a test for the
/// latter, if `body` captures by value.
[[gnu::always_inline]] inline Status guarded(weft_endpoint *endpoint, auto body) noexcept
{
    Worker &worker = unwrap(endpoint).worker;
    return worker.lock.is_shared() ? guarded_locked(body, worker) : guarded(body);
}

/// Makes one of the calls in core/post.hpp, such as `post<send>(endpoint, op)`.
template <auto call>
[[gnu::always_inline]] inline Status post(weft_endpoint *endpoint, const auto *op) noexcept
{
    return guarded(endpoint, [=] { return call(unwrap(endpoint), *op); });
}

[[gnu::noinline]] inline std::size_t poll_locked(CompletionQueue &queue,
                                                 std::span<weft_completion> room)
{
    return unless_forked(std::size_t{0}, [&] {
        const WorkerGuard guard(queue.worker);
        return queue.poll(room);
    });
}

inline std::size_t poll(weft_cq *cq, std::span<weft_completion> room)
{
    CompletionQueue &queue = unwrap(cq);
    if (queue.worker.lock.is_shared()) [[unlikely]]
        return poll_locked(queue, room);
    return queue.poll(room);
}

} // namespace weft::core
