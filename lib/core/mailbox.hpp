// SPDX-License-Identifier: BSD-3-Clause
// Work on its way from any thread to the reader of a completion queue.
#pragma once

#include "runtime/event_fd.hpp"
#include "runtime/job_ring.hpp"

#include <memory>

namespace weft::core {

/// Other threads read it all the time, so it lies apart from what the worker writes.
class alignas(cache_line) Mailbox {
public:
    /// `waker` is the worker's.
    static Result<std::unique_ptr<Mailbox>> open(std::size_t capacity, Placement placement,
                                                 Waker &waker);

    /// The reader of a post may close the queue before its poster has returned.
    ~Mailbox();

    /// False if it is full.
    bool post(void *context, std::uint64_t data);

    // For the worker.
    bool empty() const { return entries_.empty(); }
    std::size_t read(std::span<weft_completion> room);

private:
    struct MailboxEntry {
        void *context;
        std::uint64_t data;
    };

    Mailbox(JobRing<MailboxEntry> entries, Waker &waker)
        : entries_(std::move(entries)), waker_(waker)
    {
    }

    JobRing<MailboxEntry> entries_;
    Waker &waker_;
    alignas(cache_line) std::atomic<unsigned> posters_ = 0;
};

} // namespace weft::core
