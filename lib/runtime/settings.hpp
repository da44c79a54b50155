// SPDX-License-Identifier: BSD-3-Clause
// What --vdev=weft_engine0,key=value sets. doc/options.md describes each key.
#pragma once

#include "runtime/clock.hpp"
#include "runtime/devargs.hpp"
#include "runtime/job_key.hpp"
#include "runtime/lcore.hpp"

#include <cstddef>

namespace weft {

struct Settings {
    std::size_t budget = std::size_t{64} << 20;
    std::size_t shared_pool = std::size_t{16} << 30;
    Duration connect_timeout = std::chrono::seconds(10);
    std::optional<Duration> peer_timeout; ///< Empty: none for a local peer.
    std::optional<Duration> linger;       ///< Empty: longer for a peer that is silent.
    bool yield = true;
    std::string interfaces; ///< The names of those that sockets may use, joined by "+". Empty: all.
    std::optional<Lcore> reassembly_lcore; ///< Empty: each worker runs the stage itself.
    std::optional<Lcore> rendezvous_lcore;
    bool hugepages = true; ///< Off with EAL's --no-huge.
    JobKey job_key;        ///< From WEFT_JOB_KEY or the API, if given: a command line is public.
    StatsRow keys;         ///< As read() found them.

    Duration network_timeout() const { return peer_timeout.value_or(std::chrono::minutes(10)); }
    Duration linger_time() const { return linger.value_or(std::chrono::seconds(5)); }

    void read(Devargs &args)
    {
        constexpr std::size_t tebibyte = std::size_t{1} << 40;
        budget = args.size("budget", budget, std::size_t{64} << 10, tebibyte);
        shared_pool = args.size("pool", shared_pool, 0, tebibyte);
        connect_timeout = args.duration("connect_timeout", connect_timeout);
        peer_timeout = args.duration_or_auto("peer_timeout");
        linger = args.duration_or_auto("linger");
        yield = args.flag("yield", yield);
        interfaces = args.text("iface").value_or(interfaces);
        reassembly_lcore = read_lcore(args, "reassembly_lcore");
        rendezvous_lcore = read_lcore(args, "rendezvous_lcore");
        keys = args.in_effect();
    }

    static std::optional<Lcore> read_lcore(Devargs &args, const char *key)
    {
        constexpr std::size_t none = 1 << 16;
        const std::size_t id = args.size(key, none, 0, none - 1);
        return id == none ? std::nullopt : std::optional(static_cast<Lcore>(id));
    }
};

} // namespace weft
