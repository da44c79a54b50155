// SPDX-License-Identifier: BSD-3-Clause
// What the core holds for lib/progress and lib/telemetry, whose headers it does not include.
#pragma once

#include "runtime/clock.hpp"

#include <memory>
#include <string>

namespace weft::proto {
struct Connection;
}

namespace weft::core {

class Worker;

/// A thread or an lcore that works for a worker, until the worker destroys this.
class WorkerService {
public:
    virtual ~WorkerService() = default;
};

/// A worker tells this what its reports need to know, on its own thread.
class WorkerMonitor {
public:
    virtual ~WorkerMonitor() = default;

    virtual void note_failure(const proto::Connection &connection, std::string words) = 0;
    /// Another link is about to take the connection over. Its counts so far stay with this link
    /// too.
    virtual void note_handover(const proto::Connection &connection) = 0;
    /// The connection is about to be destroyed.
    virtual void forget(const proto::Connection &connection) = 0;

    virtual void tick(Instant now) = 0;
    /// The worker is about to sleep.
    virtual void on_sleep() = 0;
    virtual void on_wake(Instant now) = 0;
    /// Whether it needs the next tick.
    virtual bool is_busy() const = 0;
};

class RuntimeMonitor {
public:
    virtual ~RuntimeMonitor() = default;

    /// Called once the worker has its address.
    virtual std::unique_ptr<WorkerMonitor> watch(Worker &worker) = 0;
};

} // namespace weft::core
