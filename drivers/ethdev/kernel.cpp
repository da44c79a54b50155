// SPDX-License-Identifier: BSD-3-Clause
#include "ethdev/kernel.hpp"

#include "common/sockets/address.hpp"
#include "common/sockets/netlink.hpp"
#include "runtime/text.hpp"

#include <linux/if_vlan.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sys/ioctl.h>

#include <cerrno>

namespace weft::ethdev {
namespace {

Descriptor udp_socket(int family = AF_INET)
{
    return Descriptor::open(socket, family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
}

bool is_vlan(const std::string &name, const std::string &parent, std::uint16_t id)
{
    const auto ask = [&, any = udp_socket()](int command) {
        vlan_ioctl_args arguments{};
        arguments.cmd = command;
        name.copy(arguments.device1, sizeof arguments.device1 - 1);
        return ioctl(any.get(), SIOCGIFVLAN, &arguments) == 0 ? arguments : vlan_ioctl_args{};
    };
    return ask(GET_VLAN_VID_CMD).u.VID == id && ask(GET_VLAN_REALDEV_NAME_CMD).u.device2 == parent;
}

} // namespace

Subnet subnet_of(const Interface &address)
{
    unsigned prefix = 0;
    for (const std::uint8_t byte : std::span(address.mask.bytes).last(address.ip.is_v4() ? 4 : 16))
        prefix += static_cast<unsigned>(std::popcount(byte));
    return {address.ip, std::max(prefix, 1U)};
}

std::optional<KernelInterface> KernelInterface::find(unsigned index)
{
    ifreq request{};
    if (index == 0 || !if_indextoname(index, request.ifr_name))
        return std::nullopt;
    const Descriptor any = udp_socket();
    if (ioctl(any.get(), SIOCGIFFLAGS, &request) != 0)
        return std::nullopt;
    const bool running = (request.ifr_flags & IFF_RUNNING) != 0;
    if (ioctl(any.get(), SIOCGIFMTU, &request) != 0)
        return std::nullopt;
    return KernelInterface{index, request.ifr_name, running,
                           static_cast<std::size_t>(request.ifr_mtu)};
}

std::optional<KernelInterface> KernelInterface::for_vlan(std::uint16_t id) const
{
    for (const Interface &each : interfaces())
        if (is_vlan(each.name, name, id))
            return find(each.index);
    return std::nullopt;
}

std::optional<Subnet> KernelInterface::subnet() const
{
    std::optional<Subnet> best;
    for (const Interface &each : interfaces())
        if (each.index == index && !each.ip.is_link_local() &&
            (!best || (each.ip.is_v4() && !best->own.is_v4())))
            best = subnet_of(each);
    return best;
}

std::optional<Ip> KernelInterface::gateway_for(const Subnet &from) const
{
    // A fabric's route often covers only the subnets around its own. The other addresses are those
    // for documentation, which only a default route leads to.
    const Ip nearby = Ip::from_number(from.own.number() ^ (from.host_mask() + 1));
    const Ip far =
        from.own.is_v4() ? Ip::v4(0xc0000201) : Ip::from_number(Ip::Number{0x20010db8} << 96 | 1);
    for (const Ip &remote : {nearby, far}) {
        const sockets::KernelRoute route =
            sockets::look_up_route(is_local(from.own) ? from.own : Ip{}, remote, index);
        if (route.gateway && route.interface == index)
            return route.gateway;
    }
    return std::nullopt;
}

Result<Descriptor> reserve_udp_port(const Ip &ip, std::uint16_t port)
{
    if (!is_local(ip))
        return Descriptor();
    const auto address = sockets::SocketAddress::of(sockets::family_of(ip), ip, port);
    Descriptor reservation = udp_socket(address.any.sa_family);
    // No one reads it, so it gets the smallest buffer that there is.
    const int no_room = 0;
    if (reservation &&
        setsockopt(reservation.get(), SOL_SOCKET, SO_RCVBUF, &no_room, sizeof no_room) == 0 &&
        bind(reservation.get(), &address.any, address.size()) == 0)
        return reservation;
    if (errno == EADDRINUSE)
        return make_error(WEFT_ERR_ADDRESS_IN_USE,
                          "the kernel shares this address, and its UDP port {} is in use; stop its "
                          "owner, or choose another port",
                          port);
    return system_error(fmt::format("reserve the kernel's UDP port {}", port), errno);
}

} // namespace weft::ethdev
