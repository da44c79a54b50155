// SPDX-License-Identifier: BSD-3-Clause
// What --vdev=weft_verbs0,key=value sets, and the same for mlx5 and efa. See doc/rdma.md.
#pragma once

#include "runtime/devargs.hpp"

#include <cstdint>

namespace weft::rdma {

struct Config {
    static constexpr std::size_t any_gid = SIZE_MAX;

    explicit Config(Devargs &args)
        : device(args.text("device")), port(args.size("port", 0, 1, 255)),
          gid(args.size("gid", any_gid, 0, 255)),
          service_level(static_cast<std::uint8_t>(args.size("sl", 0, 0, 15))),
          traffic_class(static_cast<std::uint8_t>(args.size("tclass", 0, 0, 255))),
          receives(args.size("receives", 254, 8, 4096)), // With their buffers, one hugepage.
          cache(args.size("cache", 0, 0, std::size_t{1} << 40))
    {
    }

    std::optional<std::string> device;
    std::size_t port; ///< 0: any.
    std::size_t gid;
    std::uint8_t service_level;
    std::uint8_t traffic_class;
    std::size_t receives;
    std::size_t cache;
};

} // namespace weft::rdma
