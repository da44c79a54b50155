// SPDX-License-Identifier: BSD-3-Clause
// One walk over a worker for one topic. It can pause between rows, while the worker goes on.
#pragma once

#include "endpoint/totals.hpp"

#include <map>

namespace weft::core {

class Endpoint;
class Observer;
class Worker;
struct ConfiguredDevice;

/// Of the connections over one device.
struct DeviceRecord {
    void add(const proto::Connection &connection);

    Totals totals;
    std::uint64_t open = 0;
    std::uint64_t ended = 0;
    std::string last_ending;
};

/// By proto::Connection::driver, which points into the device.
using DeviceRecords = std::map<const char *, DeviceRecord>;

class Survey {
public:
    Survey(const Observer &observer, weft_topic topic);

    /// True once the rows are complete.
    bool advance(Instant deadline);
    /// So that no sum misses it, or has it twice.
    void note_leaving(const proto::Connection &connection);

    Sheet rows;

private:
    /// False if nothing is left but to finish.
    bool step();
    void finish();

    Readings begin_row(std::optional<std::uint64_t> id) const;
    Readings begin_row(const Endpoint &endpoint, std::optional<std::uint64_t> id) const;
    Readings begin_row(const proto::Connection &connection, std::optional<std::uint64_t> id) const;

    void visit(proto::Connection &connection);
    void visit(Endpoint &endpoint);
    void add_peer(proto::Connection &connection);
    void add_links();
    Readings &add_link(const ConfiguredDevice &device);
    void add_worker();

    const Observer &observer_;
    Worker &worker_;
    weft_topic topic_;
    std::uint64_t next_connection_ = 0;
    std::uint64_t connections_end_; ///< Those that come meanwhile are left for the next survey.
    std::uint32_t next_endpoint_ = 0;
    DeviceRecords devices_;
};

} // namespace weft::core
