// SPDX-License-Identifier: BSD-3-Clause
#include "core/liveness_scan.hpp"

#include "core/endpoint.hpp"

namespace weft::core {

void LivenessScan::tick(Worker &worker, Instant now)
{
    constexpr Duration period = std::chrono::milliseconds(100);
    const auto &endpoints = worker.endpoints();
    const auto &connections = worker.connections;
    if (round_.is_over()) {
        if (now < next_round_)
            return;
        next_round_ = now + period;
        last_endpoint_.reset();
        next_connection_ = 0;
        round_.begin(endpoints.size() + connections.size(), period, now);
    }

    std::size_t left = round_.take(now);
    auto endpoint = last_endpoint_ ? endpoints.upper_bound(*last_endpoint_) : endpoints.begin();
    for (; endpoint != endpoints.end() && left > 0; ++endpoint, --left) {
        last_endpoint_ = endpoint->first;
        endpoint->second->check_liveness(now);
    }
    auto connection = connections.lower_bound(next_connection_);
    for (; connection != connections.end() && left > 0; ++connection, --left) {
        next_connection_ = connection->first + 1;
        Endpoint::of(*connection->second).check_liveness(*connection->second, now);
    }
    if (endpoint == endpoints.end() && connection == connections.end())
        round_.end();
}

} // namespace weft::core
