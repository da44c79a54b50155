// SPDX-License-Identifier: BSD-3-Clause
#include "common/sockets/routes.hpp"

#include "common/sockets/netlink.hpp"
#include "runtime/result.hpp"
#include "runtime/text.hpp"
#include "runtime/unwinding.hpp"

#include <net/if.h>

#include <algorithm>
#include <ranges>
#include <set>
#include <system_error>
#include <tuple>

namespace weft::sockets {
namespace {

/// The address that this host sends from on its default route, in IPv4 or else in IPv6.
Ip default_source()
{
    // No host has these documentation addresses.
    for (const Ip &far : {Ip::v4(0xcb0071fe), Ip{{0x20, 0x01, 0x0d, 0xb8, 0xff, 0xff}}}) {
        const Descriptor scout =
            Descriptor::open(socket, family_of(far), SOCK_DGRAM | SOCK_CLOEXEC, 0);
        if (!scout)
            throw_if_shortage(errno);
        else if (const SocketAddress target = SocketAddress::of(family_of(far), far, 1);
                 connect(scout.get(), &target.any, target.size()) == 0)
            return name_of(scout).ip();
    }
    return {};
}

std::vector<Interface> interfaces_best_first()
{
    std::vector<Interface> all = interfaces();
    const auto routed = std::ranges::find(all, default_source(), &Interface::ip);
    const unsigned default_index = routed == all.end() ? 0 : routed->index;
    std::set<unsigned> with_ipv4;
    for (const Interface &each : all)
        if (each.ip.is_v4())
            with_ipv4.insert(each.index);
    std::ranges::stable_sort(all, {}, [&](const Interface &each) {
        return std::tuple(!each.running, each.index != default_index,
                          !with_ipv4.contains(each.index), each.index, !each.ip.is_v4());
    });
    return all;
}

/// Only these can have routes of their own. Asking the kernel about every address, for every peer,
/// would be slow on a host with hundreds.
std::vector<net::LocalIp> selected_by_rules(std::vector<net::LocalIp> ips)
{
    if (ips.empty() || ips.front().interface == ips.back().interface)
        return {};
    std::erase_if(ips, [rules = source_rules()](const net::LocalIp &each) {
        return std::ranges::none_of(rules,
                                    [&](const SourceRule &rule) { return rule.selects(each.ip); });
    });
    return ips;
}

} // namespace

Result<Routes> Routes::open(const SocketAddress &bound, std::string_view names)
{
    Routes routes;
    routes.bound_ = bound.ip().is_any() ? Ip{} : bound.ip();
    routes.has_ipv6_ = bound.any.sa_family == AF_INET6;
    routes.changes_ = watch_routes();
    for (const auto name : std::views::split(names, '+'))
        routes.names_.emplace_back(name.begin(), name.end());
    routes.load();
    for (const std::string &name : routes.names_)
        if (if_nametoindex(name.c_str()) == 0)
            return make_error(
                WEFT_ERR_INVALID,
                "this host has no interface {}; give iface names from `ip address`, joined by +",
                quote(name));
    if (!routes.bound_.is_any() && !routes.admits(routes.bound_) && routes.has_names())
        return make_error(
            WEFT_ERR_INVALID,
            "cannot listen on {}: iface={} leaves its interface out; listen on 0.0.0.0",
            to_string(routes.bound_), quote(names));
    return routes;
}

void Routes::load()
{
    interfaces_ = interfaces_best_first();
    std::set<unsigned> named;
    for (const std::string &name : names_)
        named.insert(if_nametoindex(name.c_str()));
    std::vector<Interface> admitted = interfaces_;
    std::erase_if(admitted, [&](const Interface &each) {
        return has_names() && !named.contains(each.index);
    });
    admitted_ = std::move(admitted);
    ruled_ips_ = selected_by_rules(ips());
}

bool Routes::has_changed()
{
    // What has changed does not matter. ENOBUFS says that much has.
    for (char ignored = 0; recv(changes_.get(), &ignored, 1, 0) >= 0 || errno == ENOBUFS;)
        is_stale_ = true;
    if (is_stale_)
        load();
    return std::exchange(is_stale_, false);
}

const Interface *Routes::interface_with(const Ip &ip) const
{
    const auto found = std::ranges::find(interfaces_, ip, &Interface::ip);
    return found == interfaces_.end() ? nullptr : &*found;
}

bool Routes::admits(const Ip &local) const
{
    return local.is_any() || local.is_loopback() ||
           std::ranges::find(admitted_, local, &Interface::ip) != admitted_.end();
}

std::vector<net::LocalIp> Routes::ips() const
{
    if (!bound_.is_any())
        return {{bound_}};
    std::vector<net::LocalIp> found;
    for (const Interface &each : admitted_)
        // One that is down counts only on a host that has no better.
        if (!each.ip.is_loopback() && !each.ip.is_link_local() && (has_ipv6_ || each.ip.is_v4()) &&
            (each.running || found.empty()))
            found.push_back({each.ip, each.index});
    return found;
}

Ip Routes::public_ip() const
{
    const std::vector<net::LocalIp> all = ips();
    return all.empty() ? Ip::loopback() : all.front().ip;
}

const Interface *Routes::dead_interface(const Ip &remote) const
{
    // Those that are running come first.
    const auto found = std::ranges::find_if(
        interfaces_, [&](const Interface &each) { return each.is_on_subnet(remote); });
    return found == interfaces_.end() || found->running ? nullptr : &*found;
}

Error Routes::no_route(const Ip &remote, int code) const
{
    if (const Interface *dead = dead_interface(remote))
        return make_error(WEFT_ERR_UNREACHABLE, "the link {} is down; bring it up", dead->name);
    return make_error(WEFT_ERR_UNREACHABLE,
                      "no route to {} ({}); check the address, and this host's routes",
                      to_string(remote), std::generic_category().message(code));
}

// Connecting a UDP socket only looks its route up.
Result<net::Route> Routes::look_up(const Ip &local, const Ip &remote) const
{
    const int family = family_of(remote);
    const Descriptor scout = Descriptor::open(socket, family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (!scout && errno == EAFNOSUPPORT)
        return no_route(remote, errno);
    if (!scout)
        return net::Route{net::max_datagram}; // Out of descriptors: probes will find the size.
    const SocketAddress source = SocketAddress::of(family, local, 0);
    const SocketAddress target = SocketAddress::of(family, remote, 1);
    if ((!local.is_any() && bind(scout.get(), &source.any, source.size()) != 0) ||
        connect(scout.get(), &target.any, target.size()) != 0)
        return no_route(remote, errno);
    int mtu = UINT16_MAX;
    socklen_t size = sizeof mtu;
    getsockopt(scout.get(), remote.is_v4() ? IPPROTO_IP : IPPROTO_IPV6,
               remote.is_v4() ? IP_MTU : IPV6_MTU, &mtu, &size);
    const std::size_t least = net::min_datagram + header_overhead(remote);
    if (static_cast<std::size_t>(mtu) < least)
        return make_error(WEFT_ERR_UNREACHABLE,
                          "the route to {} has an MTU of {}; raise it to {} at least",
                          to_string(remote), mtu, least);
    return net::Route{static_cast<std::size_t>(mtu) - header_overhead(remote), name_of(scout).ip()};
}

Result<net::Route> Routes::route(const Ip &remote) const
{
    if (!bound_.is_any())
        return route_from_bound(remote);
    Result<net::Route> route = look_up({}, remote);
    if (!has_names() || (route && admits(route->local)))
        return route;
    if (const std::vector<net::Route> named = routes_by_source(ips(), remote, {}); !named.empty())
        return named.front();
    return !route ? route
                  : make_error(
                        WEFT_ERR_UNREACHABLE,
                        "the route to {} leaves from {}, whose interface iface leaves out; name "
                        "that too, or give another address of the peer",
                        to_string(remote), to_string(route->local));
}

std::vector<net::Route> Routes::other_routes(const Ip &remote) const
{
    if (ruled_ips_.empty())
        return {};
    return routes_by_source(ruled_ips_, remote, {look_up_route({}, remote).interface});
}

// Such routes come from `ip rule`, which clouds set up for a machine's further interfaces.
std::vector<net::Route> Routes::routes_by_source(std::span<const net::LocalIp> sources,
                                                 const Ip &remote,
                                                 std::vector<unsigned> taken) const
{
    std::vector<net::Route> found;
    for (const auto &[ip, interface] : sources) {
        if (ip.is_v4() != remote.is_v4() || std::ranges::count(taken, interface) != 0 ||
            look_up_route(ip, remote).interface != interface)
            continue;
        taken.push_back(interface);
        if (const Result<net::Route> route = look_up(ip, remote))
            found.push_back({route->longest, ip});
    }
    return found;
}

Result<net::Route> Routes::route_from_bound(const Ip &remote) const
{
    if (bound_.is_v4() != remote.is_v4() || (bound_.is_loopback() && !is_local(remote)))
        return make_error(WEFT_ERR_UNREACHABLE,
                          "this side listens on {}{}, which cannot reach {}; listen on 0.0.0.0",
                          bound_.is_loopback() ? "the loopback address " : "", to_string(bound_),
                          to_string(remote));
    const std::size_t longest = WEFT_TRY(look_up(bound_, remote)).longest;
    // Linux chooses the interface by the destination, whatever address a socket has.
    const Result<net::Route> usual = look_up({}, remote);
    const Interface *taken = usual ? interface_with(usual->local) : nullptr;
    const Interface *own = interface_with(bound_);
    return net::Route{longest, {}, !taken || !own || taken->index == own->index};
}

} // namespace weft::sockets
