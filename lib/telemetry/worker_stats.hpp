// SPDX-License-Identifier: BSD-3-Clause
// A worker's part in reports: it knows the connections and how the worker is being polled, and
// answers its report mailbox from the tick.
#pragma once

#include "core/services.hpp"
#include "telemetry/report_mailbox.hpp"
#include "telemetry/stats_walk.hpp"

namespace weft::core {

class WorkerRegistry;

class WorkerStats final : public WorkerMonitor {
public:
    WorkerStats(Worker &worker, WorkerRegistry &registry);
    WorkerStats(const WorkerStats &) = delete;
    WorkerStats &operator=(const WorkerStats &) = delete;
    ~WorkerStats() override;

    static const WorkerStats &of(const Worker &worker);

    void note_failure(const proto::Connection &connection, std::string words) override;
    void note_handover(const proto::Connection &connection) override;
    void forget(const proto::Connection &connection) override;
    void tick(Instant now) override;
    void on_sleep() override;
    void on_wake(Instant now) override;
    bool is_busy() const override { return walk_.has_value(); }

    /// All at once, for the worker's own thread.
    StatsTable report(weft_topic topic) const;

private:
    friend class StatsWalk;

    void report_polling(StatsRow &row, Instant now) const;

    Worker &worker_;
    WorkerRegistry &registry_;
    const Instant opened_at_;
    std::shared_ptr<ReportMailbox> mailbox_;
    DeviceRecords ended_;

    ReportMailbox::Request request_;
    std::optional<StatsWalk> walk_;

    // Of the application's threads, and not the progress thread.
    std::optional<Instant> polled_at_;
    std::optional<Instant> awake_since_; ///< The last tick or waking, unless it has slept since.
    pid_t thread_;
    Duration longest_pause_{};
    bool has_rested_ = false; ///< Since the last tick.
    bool is_in_background_ = false;
};

} // namespace weft::core
