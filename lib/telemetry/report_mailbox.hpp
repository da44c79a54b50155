// SPDX-License-Identifier: BSD-3-Clause
// Where other threads ask a worker for a report. The worker takes no lock and never waits here: it
// looks for a question at each tick, and leaves an answer of its own making.
#pragma once

#include "runtime/stats.hpp"

#include <sys/types.h>

#include <atomic>
#include <memory>
#include <span>

namespace weft::core {

class ReportMailbox {
public:
    struct alignas(8) Request {
        std::uint32_t ticket = 0; ///< 0: there is none.
        weft_topic topic = {};

        bool operator==(const Request &) const = default;
    };

    ReportMailbox(std::string address, Instant now);
    ~ReportMailbox() { delete answer_.load(); }

    /// Counts the process's workers from 0, as they open.
    std::uint64_t number() const { return number_; }
    const std::string &address() const { return address_; }

    // For the worker.

    Request poll_request(Instant now, pid_t thread);
    void answer(Request question, StatsTable rows);
    void close() { closed_ = true; }

    /// For any other thread. The rows of each in turn, or one that says why there are none.
    static StatsTable ask(std::span<const std::shared_ptr<ReportMailbox>> mailboxes,
                          weft_topic topic);

private:
    struct Answer {
        Request question;
        StatsTable rows;
    };

    std::optional<StatsTable> collect(Request question, Instant asked_at);
    StatsRow not_polled_row(Duration unpolled) const;

    const std::uint64_t number_;
    const std::string address_;
    std::atomic<Request> request_;
    std::atomic<Answer *> answer_ = nullptr; ///< Whoever exchanges it out owns it.
    std::atomic<Instant> ticked_at_;
    std::atomic<pid_t> thread_;
    std::atomic<bool> closed_ = false;
};

} // namespace weft::core
