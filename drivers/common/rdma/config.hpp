// SPDX-License-Identifier: BSD-3-Clause
// What --vdev=weft_verbs0,key=value sets, and the same for mlx5 and efa. See doc/rdma.md.
#pragma once

#include "runtime/devargs.hpp"
#include "runtime/mapping.hpp"

#include <cstdint>

namespace weft::rdma {

/// An 8 KiB message with its headers. Being no power of two, it spreads short ones over the cache.
inline constexpr std::size_t buffer_size = (std::size_t{8} << 10) + cache_line;
/// The most cards that one link uses.
inline constexpr std::size_t max_rails = 8;
/// The most work requests that one reliable connected queue pair has outstanding.
inline constexpr std::uint32_t max_depth = 64;

struct Config {
    static constexpr std::size_t any_gid = SIZE_MAX;
    static constexpr std::size_t default_cache = std::size_t{1} << 30;

    explicit Config(Devargs &args);

    bool is_named;                    ///< The user chose this driver.
    std::vector<std::string> devices; ///< Empty if Weft is to choose one.
    std::size_t port;                 ///< 0: any.
    std::size_t gid;
    std::uint8_t service_level;
    std::uint8_t traffic_class;
    std::size_t receives;
    std::uint32_t packet_size;
    std::size_t cache;
    std::optional<bool> direct; ///< For EFA's queues. If it is empty, a self-test decides.

    // For reliable connected queue pairs.

    std::uint16_t pkey_index = 0;
    Duration ack_timeout{};
    std::uint32_t depth = max_depth;
    std::size_t active_peers = 0; ///< 0: by the size of the card and of the host.
    bool relaxed_ordering = false;
};

void read_rc_keys(Devargs &args, Config &config);

} // namespace weft::rdma
