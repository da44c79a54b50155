// SPDX-License-Identifier: BSD-3-Clause
// Waking a thread that sleeps on a descriptor.
#pragma once

#include "runtime/descriptor.hpp"
#include "runtime/mapping.hpp"

#include <atomic>

namespace weft {

/// Readable from ring(), which any thread may call, until clear().
class EventFd {
public:
    static Result<EventFd> open();

    int descriptor() const { return event_.get(); }
    bool is_inherited() const { return event_.is_inherited(); }
    void ring() const;
    void clear() const;

private:
    Descriptor event_;
};

/// An eventfd for the consumer of some rings. Producers ring it only if that may be asleep.
class alignas(cache_line) Waker {
public:
    explicit Waker(EventFd event_fd) : event_fd_(std::move(event_fd)) {}

    int descriptor() const { return event_fd_.descriptor(); }
    bool is_inherited() const { return event_fd_.is_inherited(); }

    /// For a producer, after its push.
    void wake()
    {
        // Pairs with the fence in arm().
        std::atomic_thread_fence(std::memory_order_seq_cst);
        if (armed_.load(std::memory_order_relaxed) && armed_.exchange(false))
            event_fd_.ring();
    }

    /// True if nothing was pushed since the last call, so that the consumer may sleep if it has
    /// read its rings in between.
    bool arm()
    {
        event_fd_.clear();
        const bool undisturbed = armed_.exchange(true);
        std::atomic_thread_fence(std::memory_order_seq_cst);
        return undisturbed;
    }

private:
    std::atomic<bool> armed_ = false;
    EventFd event_fd_;
};

} // namespace weft
