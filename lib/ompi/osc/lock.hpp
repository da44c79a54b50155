// SPDX-License-Identifier: BSD-3-Clause
// The locks in a rank's Control. Each is a ticket lock for readers and writers (Mellor-Crummey and
// Scott), so requests are granted in order. A rank that keeps locking its own window, to look for a
// change, cannot starve the peer that wants to make it.
#pragma once

#include "ompi/osc/window.hpp"

namespace weft::ompi::osc {

/// The value is a request's weight. A lock's words count readers in their low half, and writers in
/// their high half.
enum class LockMode : std::uint64_t { shared = 1, exclusive = std::uint64_t{1} << 32 };

/// `lock` is the offset of the LockWords in that rank's Control.
void acquire(Window &window, int rank, std::size_t lock, LockMode mode);
/// Only posts the release, as one of the target's accesses.
void release(Window &window, int rank, std::size_t lock, LockMode mode);

class ScopedLock {
public:
    ScopedLock(Window &window, int rank, std::size_t lock, LockMode mode)
        : window_(window), rank_(rank), lock_(lock), mode_(mode)
    {
        acquire(window, rank, lock, mode);
    }
    ScopedLock(const ScopedLock &) = delete;
    ScopedLock &operator=(const ScopedLock &) = delete;
    ~ScopedLock() { release(window_, rank_, lock_, mode_); }

private:
    Window &window_;
    int rank_;
    std::size_t lock_;
    LockMode mode_;
};

} // namespace weft::ompi::osc
