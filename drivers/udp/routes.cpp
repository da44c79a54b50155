// SPDX-License-Identifier: BSD-3-Clause
#include "udp/routes.hpp"

#include "reliable/port.hpp"
#include "runtime/text.hpp"
#include "runtime/unwinding.hpp"
#include "udp/socket.hpp"

#include <ifaddrs.h>
#include <net/if.h>

#include <algorithm>
#include <fstream>
#include <iterator>
#include <memory>
#include <sstream>
#include <system_error>
#include <tuple>
#include <vector>

namespace weft::udp {
namespace {

struct Interface {
    std::string name;
    Ip ip;
    Ip mask;
    bool running;

    bool is_on_subnet(const Ip &other) const
    {
        for (std::size_t i = 0; i < ip.bytes.size(); ++i)
            if ((ip.bytes[i] ^ other.bytes[i]) & mask.bytes[i])
                return false;
        return ip.is_v4() == other.is_v4();
    }
};

// An entry for each address that other hosts could use.
std::vector<Interface> interfaces()
{
    ifaddrs *list = nullptr;
    if (getifaddrs(&list) != 0) {
        throw_if_shortage(errno);
        return {};
    }
    const std::unique_ptr<ifaddrs, void (*)(ifaddrs *)> owner(list, freeifaddrs);
    std::vector<Interface> found;
    for (const ifaddrs *entry = list; entry; entry = entry->ifa_next) {
        if (!entry->ifa_addr || !entry->ifa_netmask)
            continue;
        const std::optional<Ip> ip = Ip::from(*entry->ifa_addr);
        const std::optional<Ip> mask = Ip::from(*entry->ifa_netmask);
        if (!ip || !mask || ip->is_loopback())
            continue;
        const bool link_local = ip->bytes[0] == 0xfe && (ip->bytes[1] & 0xc0) == 0x80;
        if (!link_local)
            found.push_back({entry->ifa_name, *ip, *mask, (entry->ifa_flags & IFF_RUNNING) != 0});
    }
    return found;
}

// The words of each line of one of the kernel's tables.
std::vector<std::vector<std::string>> read_table(const char *path)
{
    std::ifstream file(path);
    if (!file)
        throw_if_shortage(errno);
    file.exceptions(std::ios::badbit);
    std::vector<std::vector<std::string>> rows;
    for (std::string line; std::getline(file, line);) {
        std::istringstream words(line);
        words.exceptions(std::ios::badbit);
        rows.emplace_back(std::istream_iterator<std::string>(words),
                          std::istream_iterator<std::string>());
    }
    return rows;
}

// The interface of the first default route, in IPv4 or else in IPv6; empty if there is none.
std::string default_interface()
{
    for (const auto &row : read_table("/proc/thread-self/net/route"))
        if (row.size() > 1 && row[1] == "00000000")
            return row.front();
    for (const auto &row : read_table("/proc/thread-self/net/ipv6_route"))
        if (row.size() > 1 && row[1] == "00" && row.back() != "lo")
            return row.back();
    return {};
}

Error no_route(const Ip &remote, int code)
{
    if (const std::optional<std::string> name = dead_interface(remote))
        return make_error(WEFT_ERR_UNREACHABLE, "the link ", *name, " is down; bring it up");
    return make_error(WEFT_ERR_UNREACHABLE, "no route to ", to_string(remote), " (",
                      std::generic_category().message(code),
                      "); check the address, and this host's routes");
}

} // namespace

Result<std::size_t> route(const Ip &local, const Ip &remote)
{
    if (!local.is_any() &&
        (local.is_v4() != remote.is_v4() || (local.is_loopback() && !is_local(remote))))
        return make_error(WEFT_ERR_UNREACHABLE, "this side listens on ",
                          local.is_loopback() ? "the loopback address " : "", to_string(local),
                          ", which cannot reach ", to_string(remote), "; listen on 0.0.0.0");

    // Connecting a UDP socket only looks the route up.
    const int family = family_of(remote);
    const Descriptor scout = Descriptor::open(socket, family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (!scout && errno == EAFNOSUPPORT)
        return no_route(remote, errno);
    if (!scout)
        return reliable::max_datagram; // Out of descriptors: probes will find the size.
    const SocketAddress source = SocketAddress::of(family, local.is_any() ? Ip{} : local, 0);
    const SocketAddress target = SocketAddress::of(family, remote, 1);
    if (bind(scout.get(), &source.any, source.size()) != 0 ||
        connect(scout.get(), &target.any, target.size()) != 0)
        return no_route(remote, errno);

    int mtu = 0;
    socklen_t size = sizeof mtu;
    if (getsockopt(scout.get(), remote.is_v4() ? IPPROTO_IP : IPPROTO_IPV6,
                   remote.is_v4() ? IP_MTU : IPV6_MTU, &mtu, &size) != 0)
        return reliable::max_datagram;
    const std::size_t least = reliable::min_datagram + header_overhead(remote);
    if (static_cast<std::size_t>(mtu) < least)
        return make_error(WEFT_ERR_UNREACHABLE, "the route to ", to_string(remote),
                          " has an MTU of ", mtu, "; raise it to ", least, " at least");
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

Ip public_ip(bool ipv6_too)
{
    std::vector<Interface> candidates = interfaces();
    std::erase_if(candidates, [&](const Interface &each) { return !ipv6_too && !each.ip.is_v4(); });
    const auto merit = [preferred = default_interface()](const Interface &each) {
        return std::tuple(each.running, each.name == preferred, each.ip.is_v4());
    };
    const auto best = std::ranges::max_element(candidates, {}, merit);
    return best == candidates.end() ? Ip::loopback() : best->ip;
}

} // namespace weft::udp
