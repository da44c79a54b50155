// SPDX-License-Identifier: BSD-3-Clause
#include "runtime/interfaces.hpp"

#include "runtime/unwinding.hpp"

#include <ifaddrs.h>
#include <net/if.h>

#include <cerrno>
#include <memory>

namespace weft {

bool Interface::is_on_subnet(const Ip &other) const
{
    for (std::size_t i = 0; i < ip.bytes.size(); ++i)
        if ((ip.bytes[i] ^ other.bytes[i]) & mask.bytes[i])
            return false;
    return ip.is_v4() == other.is_v4();
}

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
        if (ip && mask)
            found.push_back({entry->ifa_name, *ip, *mask, (entry->ifa_flags & IFF_RUNNING) != 0,
                             if_nametoindex(entry->ifa_name)});
    }
    return found;
}

} // namespace weft
