// SPDX-License-Identifier: BSD-3-Clause
// The source ports of one path. Bulk data takes turns on them, so that it can use several routes of
// ECMP and is not held to a cap for one flow. They share one congestion window, and so together
// take no more of a bottleneck than one would.
#pragma once

#include "net/path/round_trip.hpp"
#include "net/port.hpp"

#include <algorithm>
#include <array>

namespace weft::net {

class Flows {
public:
    /// With this many packets in flight, data counts as bulk.
    static constexpr std::uint32_t bulk_depth = 16;

    struct Flow {
        std::uint64_t sent = 0;
        std::uint64_t newest_acked = 0; ///< A packet number.
        Instant acked_at;
        std::uint8_t losses = 0; ///< Since then.
        bool passes = false;
    };

    Flows() { flows_[0].passes = true; }

    const Flow &operator[](std::uint8_t flow) const { return flows_[flow]; }
    /// Whether packets may overtake each other because of it.
    bool is_spread() const { return is_spread_; }

    std::size_t in_use() const
    {
        return static_cast<std::size_t>(std::ranges::count(flows_, true, &Flow::passes));
    }
    std::uint8_t least_used() const
    {
        const auto order = [](const Flow &flow) { return flow.passes ? flow.sent : UINT64_MAX; };
        return static_cast<std::uint8_t>(std::ranges::min_element(flows_, {}, order) -
                                         flows_.begin());
    }
    void on_sent(std::uint8_t flow, std::size_t packets) { flows_[flow].sent += packets; }
    void on_acked(std::uint8_t flow, std::uint64_t number, Instant now)
    {
        flows_[flow].newest_acked = std::max(flows_[flow].newest_acked, number);
        flows_[flow].acked_at = now;
        flows_[flow].losses = 0;
    }
    void on_lost(std::uint8_t flow)
    {
        constexpr unsigned losses_to_drop = 64;
        if (flow != 0 && ++flows_[flow].losses == losses_to_drop)
            flows_[flow].passes = false;
    }

    /// Whether to check now if a firewall or a NAT lets the others through. Asking counts as that.
    bool take_trial(Instant now)
    {
        if (now < trial_at_)
            return false;
        trial_at_ =
            now + backed_off(std::chrono::milliseconds(250), trials_++, std::chrono::seconds(16));
        return true;
    }
    void on_passed(std::uint8_t flow)
    {
        flows_[flow] = {.sent = flows_[0].sent, .acked_at = {}, .passes = true};
        is_spread_ = true;
    }

private:
    std::array<Flow, source_ports> flows_{};
    Instant trial_at_;
    unsigned trials_ = 0;
    bool is_spread_ = false;
};

} // namespace weft::net
