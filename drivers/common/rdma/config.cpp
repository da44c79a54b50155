// SPDX-License-Identifier: BSD-3-Clause
#include "common/rdma/config.hpp"

#include "link/channel.hpp"

#include <algorithm>
#include <sstream>

namespace weft::rdma {
namespace {

std::vector<std::string> devices_in(Devargs &args)
{
    const std::optional<std::string> list = args.text("device");
    if (!list)
        return {};
    std::vector<std::string> names;
    std::istringstream in(*list + '+');
    for (std::string name; std::getline(in, name, '+'); names.push_back(name))
        if (name.empty() || std::ranges::count(names, name) != 0 || names.size() == max_rails)
            args.refuse("device", "a card's name, or up to 8 different names joined by +");
    return names;
}

} // namespace

Config::Config(Devargs &args)
    : is_named(!args.device().empty()), devices(devices_in(args)),
      port(args.size("port", 0, 1, 255)), gid(args.size("gid", any_gid, 0, 255)),
      service_level(static_cast<std::uint8_t>(args.size("sl", 0, 0, 15))),
      traffic_class(static_cast<std::uint8_t>(args.size("tclass", 0, 0, 255))),
      receives(args.size("receives", 254, 8, 4096)), // With their buffers, one hugepage.
      packet_size(static_cast<std::uint32_t>(
          args.size("packet", buffer_size, link::min_packet_size, buffer_size))),
      cache(args.size("cache", default_cache, 0, std::size_t{1} << 40))
{
}

void read_rc_keys(Devargs &args, Config &config)
{
    config.pkey_index = static_cast<std::uint16_t>(args.size("pkey_index", 0, 0, UINT16_MAX));
    config.ack_timeout = args.duration("ack_timeout", std::chrono::milliseconds(250));
    config.depth = static_cast<std::uint32_t>(args.size("depth", max_depth, 4, max_depth));
    config.active_peers = args.size("active_peers", 0, 1, std::size_t{1} << 20);
    config.relaxed_ordering = args.flag("relaxed_ordering", false);
}

} // namespace weft::rdma
