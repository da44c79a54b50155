// SPDX-License-Identifier: BSD-3-Clause
#include "udp/routes.hpp"

#include "net/port.hpp"
#include "runtime/interfaces.hpp"
#include "runtime/text.hpp"
#include "runtime/unwinding.hpp"
#include "udp/socket.hpp"

#include <algorithm>
#include <system_error>
#include <tuple>
#include <vector>

namespace weft::udp {
namespace {

/// The address that this host sends from on its default route, in IPv4 or else in IPv6.
std::optional<Ip> default_source()
{
    // No host has these documentation addresses, and connecting only looks the route up.
    for (const Ip &far : {Ip::v4(0xcb0071fe), Ip{{0x20, 0x01, 0x0d, 0xb8, 0xff, 0xff}}}) {
        const Descriptor scout =
            Descriptor::open(socket, family_of(far), SOCK_DGRAM | SOCK_CLOEXEC, 0);
        if (!scout) {
            throw_if_shortage(errno);
            continue;
        }
        SocketAddress address = SocketAddress::of(family_of(far), far, 1);
        if (socklen_t size = address.size(); connect(scout.get(), &address.any, size) == 0 &&
                                             getsockname(scout.get(), &address.any, &size) == 0)
            return Ip::from(address.any);
    }
    return std::nullopt;
}

std::vector<Interface> public_interfaces(bool ipv6_too)
{
    std::vector<Interface> found = interfaces();
    std::erase_if(found, [&](const Interface &each) {
        return each.ip.is_loopback() || each.ip.is_link_local() || (!ipv6_too && !each.ip.is_v4());
    });
    return found;
}

Error no_route(const Ip &remote, int code)
{
    if (const std::optional<std::string> name = dead_interface(remote))
        return make_error(WEFT_ERR_UNREACHABLE, "the link {} is down; bring it up", *name);
    return make_error(WEFT_ERR_UNREACHABLE,
                      "no route to {} ({}); check the address, and this host's routes",
                      to_string(remote), std::generic_category().message(code));
}

} // namespace

Result<std::size_t> route(const Ip &local, const Ip &remote)
{
    if (!local.is_any() &&
        (local.is_v4() != remote.is_v4() || (local.is_loopback() && !is_local(remote))))
        return make_error(WEFT_ERR_UNREACHABLE,
                          "this side listens on {}{}, which cannot reach {}; listen on 0.0.0.0",
                          local.is_loopback() ? "the loopback address " : "", to_string(local),
                          to_string(remote));

    // Connecting a UDP socket only looks the route up.
    const int family = family_of(remote);
    const Descriptor scout = Descriptor::open(socket, family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (!scout && errno == EAFNOSUPPORT)
        return no_route(remote, errno);
    if (!scout)
        return net::max_datagram; // Out of descriptors: probes will find the size.
    const SocketAddress source = SocketAddress::of(family, local.is_any() ? Ip{} : local, 0);
    const SocketAddress target = SocketAddress::of(family, remote, 1);
    if (bind(scout.get(), &source.any, source.size()) != 0 ||
        connect(scout.get(), &target.any, target.size()) != 0)
        return no_route(remote, errno);

    int mtu = 0;
    socklen_t size = sizeof mtu;
    if (getsockopt(scout.get(), remote.is_v4() ? IPPROTO_IP : IPPROTO_IPV6,
                   remote.is_v4() ? IP_MTU : IPV6_MTU, &mtu, &size) != 0)
        return net::max_datagram;
    const std::size_t least = net::min_datagram + header_overhead(remote);
    if (static_cast<std::size_t>(mtu) < least)
        return make_error(WEFT_ERR_UNREACHABLE,
                          "the route to {} has an MTU of {}; raise it to {} at least",
                          to_string(remote), mtu, least);
    return static_cast<std::size_t>(mtu) - header_overhead(remote);
}

std::optional<std::string> dead_interface(const Ip &remote)
{
    std::optional<std::string> dead;
    for (const Interface &interface : interfaces()) {
        if (!interface.is_on_subnet(remote))
            continue;
        if (interface.running)
            return std::nullopt;
        dead = interface.name;
    }
    return dead;
}

std::vector<Ip> public_ips(bool ipv6_too)
{
    std::vector<Ip> ips;
    for (const Interface &each : public_interfaces(ipv6_too))
        ips.push_back(each.ip);
    return ips;
}

Ip public_ip(bool ipv6_too)
{
    const std::vector<Interface> candidates = public_interfaces(ipv6_too);
    const auto routed = std::ranges::find(candidates, default_source(), &Interface::ip);
    const auto merit = [&](const Interface &each) {
        return std::tuple(each.running, routed != candidates.end() && each.name == routed->name,
                          each.ip.is_v4());
    };
    const auto best = std::ranges::max_element(candidates, {}, merit);
    return best == candidates.end() ? Ip::loopback() : best->ip;
}

} // namespace weft::udp
