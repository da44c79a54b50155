// SPDX-License-Identifier: BSD-3-Clause
// Staying consistent when the heap runs out. Whatever changes state takes its memory first, or
// undoes its steps, or does without.
#pragma once

#include <cerrno>
#include <new>
#include <utility>

namespace weft {

/// It unwinds as a lack of memory does, and is retried in the same places.
struct OutOfDescriptors : std::bad_alloc {};

/// A forked child has used what its parent opened.
struct UsedAfterFork : std::exception {};

/// For a question that has no error to return: a shortage must not pass for the answer "no".
inline void throw_if_shortage(int code)
{
    if (code == EMFILE || code == ENFILE)
        throw OutOfDescriptors();
    if (code == ENOMEM || code == ENOBUFS)
        throw std::bad_alloc();
}

/// False if `work` ran out of memory.
bool if_memory_allows(auto &&work) noexcept
try {
    work();
    return true;
} catch (const std::bad_alloc &) {
    return false;
}

/// Takes a step back as its scope ends, unless keep() was called.
template <typename Step>
class [[nodiscard]] ScopeGuard {
public:
    explicit ScopeGuard(Step step) : step_(std::move(step)) {}
    ScopeGuard(const ScopeGuard &) = delete;
    ScopeGuard &operator=(const ScopeGuard &) = delete;
    ~ScopeGuard()
    {
        if (!is_kept_)
            step_();
    }

    void keep() { is_kept_ = true; }

private:
    Step step_;
    bool is_kept_ = false;
};

} // namespace weft
