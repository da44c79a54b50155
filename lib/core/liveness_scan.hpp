// SPDX-License-Identifier: BSD-3-Clause
// A worker's visit to each of its endpoints and connections, ten times a second.
#pragma once

#include "runtime/address.hpp"
#include "runtime/round.hpp"

namespace weft::core {

class Worker;

class LivenessScan {
public:
    void tick(Worker &worker, Instant now);
    /// When it needs a tick.
    Instant next() const { return round_.is_over() ? next_round_ : Instant{}; }

private:
    IncrementalScan round_;
    Instant next_round_{};
    std::optional<EndpointIndex> last_endpoint_;
    std::uint64_t next_connection_ = 0; ///< A serial.
};

} // namespace weft::core
