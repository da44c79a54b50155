// SPDX-License-Identifier: BSD-3-Clause
// A worker's part in reports: it knows the connections and how the worker is being polled, and
// answers its desk from the tick.
#pragma once

#include "endpoint/desk.hpp"
#include "endpoint/survey.hpp"

namespace weft::core {

class Observer {
public:
    /// Once the worker has its address.
    explicit Observer(Worker &worker);
    Observer(const Observer &) = delete;
    Observer &operator=(const Observer &) = delete;
    ~Observer();

    void add(proto::Connection &connection);
    /// For one that never had a channel.
    void withdraw(const proto::Connection &connection);
    void note_failure(const proto::Connection &connection, std::string words);
    /// Another link is about to take it over. What it has counted stays with this one too.
    void note_handover(const proto::Connection &connection);
    void forget(const proto::Connection &connection);

    /// By their serials.
    const std::map<std::uint64_t, proto::Connection *> &connections() const { return connections_; }

    void tick(Instant now);
    /// The worker is about to sleep.
    void note_rest();
    void note_waking(Instant now);
    /// Whether it needs the next tick.
    bool is_busy() const { return survey_.has_value(); }

    /// All at once, for the worker's own thread.
    Sheet report(weft_topic topic) const;

private:
    friend class Survey;

    void report_polling(Readings &row, Instant now) const;

    Worker &worker_;
    const Instant opened_at_;
    std::shared_ptr<Desk> desk_;
    std::map<std::uint64_t, proto::Connection *> connections_;
    std::uint64_t next_serial_ = 0;
    DeviceRecords ended_;

    Desk::Question question_;
    std::optional<Survey> survey_;

    // Of the application's threads, and not the helper.
    std::optional<Instant> polled_at_;
    std::optional<Instant> awake_since_; ///< The last tick or waking, unless it has slept since.
    pid_t thread_;
    Duration longest_pause_{};
    bool has_rested_ = false; ///< Since the last tick.
    bool is_helped_ = false;
};

} // namespace weft::core
