// SPDX-License-Identifier: BSD-3-Clause
// One walk over a worker for one topic. It can pause between rows, while the worker goes on.
#pragma once

#include "telemetry/totals.hpp"

#include <map>

namespace weft::core {

class Endpoint;
class WorkerStats;
class Worker;
struct ConfiguredDevice;

/// Of the connections over one device.
struct DeviceRecord {
    void add(const proto::Connection &connection);

    Totals totals;
    /// Of connections that have fallen back to another link, which counts them too.
    Totals handed_over;
    std::uint64_t open = 0;
    std::uint64_t ended = 0;
    std::string last_ending;
};

/// By proto::Connection::driver, which points into the device.
using DeviceRecords = std::map<const char *, DeviceRecord>;

class StatsWalk {
public:
    StatsWalk(const WorkerStats &worker_stats, weft_topic topic);

    /// True once the rows are complete.
    bool advance(Instant deadline);
    /// Adds a connection that is freed before the walk has come to it, so that no sum misses it.
    void note_leaving(const proto::Connection &connection);

    StatsTable rows;

private:
    /// False if nothing is left but to finish.
    bool step();
    void finish();

    StatsRow begin_row(std::optional<std::uint64_t> id) const;
    StatsRow begin_row(const Endpoint &endpoint, std::optional<std::uint64_t> id) const;
    StatsRow begin_row(const proto::Connection &connection, std::optional<std::uint64_t> id) const;

    void visit(proto::Connection &connection);
    void visit(Endpoint &endpoint);
    void add_peer(proto::Connection &connection);
    void add_paths(const proto::Connection &connection);
    void add_links();
    StatsRow &add_link(const ConfiguredDevice &device);
    void add_worker();

    const WorkerStats &worker_stats_;
    Worker &worker_;
    weft_topic topic_;
    std::uint64_t next_connection_ = 0;
    std::uint64_t connections_end_; ///< Those that come meanwhile are left for the next walk.
    std::uint32_t next_endpoint_ = 0;
    DeviceRecords devices_;
};

} // namespace weft::core
