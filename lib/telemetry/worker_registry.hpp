// SPDX-License-Identifier: BSD-3-Clause
// The process's runtimes and their workers' report mailboxes, for the threads that ask for reports.
#pragma once

#include "core/services.hpp"
#include "runtime/stats.hpp"

#include <memory>
#include <mutex>

namespace weft::core {

class ReportMailbox;
struct Runtime;

/// One runtime's entry. Only opening and closing take the list's lock, and no poll.
class WorkerRegistry final : public RuntimeMonitor {
public:
    explicit WorkerRegistry(const Runtime &runtime);
    ~WorkerRegistry() override;

    std::unique_ptr<WorkerMonitor> watch(Worker &worker) override;

    void add(std::shared_ptr<ReportMailbox> mailbox);
    void remove(const std::shared_ptr<ReportMailbox> &mailbox);

    /// Reports on one runtime, or on all if `only` is null.
    static StatsTable report(const Runtime *only, weft_topic topic);

private:
    const Runtime &runtime_;
    /// Not the lock of the process's list, which a report on the host holds for long.
    mutable std::mutex mailboxes_mutex_;
    std::vector<std::shared_ptr<ReportMailbox>> mailboxes_;
};

/// Whether it is of a runtime, and needs no worker's answer.
inline bool is_about_setup(weft_topic topic)
{
    return topic == WEFT_TOPIC_CONFIG || topic == WEFT_TOPIC_HOST;
}

/// Adds the reports to DPDK's telemetry, under /weft. Call it once. It does no harm if EAL runs
/// without telemetry.
void register_telemetry_commands();

} // namespace weft::core
