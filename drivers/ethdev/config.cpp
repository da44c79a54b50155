// SPDX-License-Identifier: BSD-3-Clause
#include "ethdev/config.hpp"

#include "runtime/number.hpp"

#include <arpa/inet.h>

namespace weft::ethdev {
namespace {

std::optional<Ipv4> parse_ip(const std::string &text)
{
    in_addr address{};
    if (inet_pton(AF_INET, text.c_str(), &address) != 1)
        return std::nullopt;
    return ntohl(address.s_addr);
}

std::optional<Subnet> parse_subnet(const std::string &text)
{
    const std::size_t slash = text.find('/');
    if (slash == std::string::npos)
        return std::nullopt;
    const std::optional<Ipv4> own = parse_ip(text.substr(0, slash));
    const auto prefix = parse_number<std::uint8_t>(text.substr(slash + 1));
    if (!own || !prefix || *prefix == 0 || *prefix > 32)
        return std::nullopt;
    const Subnet subnet{.own = *own, .mask = ~Ipv4{0} << (32 - *prefix)};
    return subnet.names_a_host(*own) ? std::optional(subnet) : std::nullopt;
}

Subnet read_subnet(Devargs &args)
{
    const std::optional<std::string> text = args.text("ip");
    const std::optional<Subnet> parsed = text ? parse_subnet(*text) : std::nullopt;
    if (!parsed)
        args.refuse("ip", "a host's IPv4 address and its prefix length, such as 10.77.0.1/24");
    Subnet subnet = parsed.value_or(Subnet{});
    if (const std::optional<std::string> gateway = args.text("gateway")) {
        subnet.gateway = parse_ip(*gateway);
        if (!subnet.gateway || !subnet.is_neighbour(*subnet.gateway))
            args.refuse("gateway", "the IPv4 address of another host in the subnet of ip=");
    }
    return subnet;
}

} // namespace

Config Config::read(Devargs &args)
{
    constexpr std::size_t most_queues = 1024;
    Config config;
    config.port = args.text("port").value_or("");
    if (config.port.empty())
        args.refuse("port", "a DPDK port's name, such as net_af_packet0 or 0000:3b:00.0");
    config.subnet = read_subnet(args);
    if (const std::size_t mtu = args.size("mtu", 0, 576, 9000))
        config.mtu = static_cast<std::uint16_t>(mtu);
    config.checksum = args.flag("checksum", config.checksum);
    config.attached = args.flag("attached", config.attached);
    config.first_queue = static_cast<std::uint16_t>(args.size("queue", 0, 0, most_queues - 1));
    if (const std::size_t queues = args.size("queues", 0, 1, most_queues))
        config.queues = static_cast<std::uint16_t>(queues);
    if (!config.attached && config.first_queue != 0)
        args.refuse("attached", "attached=1 to use queues of a port that the application runs");
    return config;
}

} // namespace weft::ethdev
