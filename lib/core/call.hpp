// SPDX-License-Identifier: BSD-3-Clause
// How a front end, such as the C ABI, calls into the core: from a handle to its object, under the
// worker's lock, and with no exception coming back.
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

/// guarded(), within a WorkerGuard.
inline Status guarded(weft_endpoint *endpoint, auto body) noexcept
{
    return guarded([&] {
        const WorkerGuard guard(unwrap(endpoint).worker);
        return body();
    });
}

/// The same for one of the calls in core/post.hpp, such as `post<send>(endpoint, op)`.
template <auto call>
[[gnu::always_inline]] inline Status post(weft_endpoint *endpoint, const auto *op) noexcept
try {
    const WorkerGuard guard(unwrap(endpoint).worker);
    return call(unwrap(endpoint), *op);
} catch (const std::exception &thrown) {
    return refuse(thrown);
}

/// Runs the queue's worker once, and gives `reader` the completions. A forked child gets none.
[[gnu::always_inline]] inline void poll(weft_cq *cq, proto::CompletionReader auto &reader) noexcept
try {
    const WorkerGuard guard(unwrap(cq).worker);
    unwrap(cq).poll(reader);
} catch (const UsedAfterFork &forked) {
    refuse(forked);
}

/// As weft_poll.
[[gnu::always_inline]] inline std::size_t poll(weft_cq *cq,
                                               std::span<weft_completion> room) noexcept
try {
    const WorkerGuard guard(unwrap(cq).worker);
    return unwrap(cq).poll(room);
} catch (const UsedAfterFork &forked) {
    refuse(forked);
    return 0;
}

} // namespace weft::core
