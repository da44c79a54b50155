// SPDX-License-Identifier: BSD-3-Clause
#include "ethdev/kernel.hpp"

#include "runtime/address.hpp"
#include "runtime/text.hpp"

#include <net/if.h>
#include <netinet/in.h>
#include <sys/ioctl.h>

#include <cerrno>

namespace weft::ethdev {
namespace {

Descriptor udp_socket() { return Descriptor::open(socket, AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0); }

} // namespace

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
    return KernelInterface{running, static_cast<std::size_t>(request.ifr_mtu)};
}

Result<Descriptor> reserve_udp_port(Ipv4 ip, std::uint16_t port)
{
    if (!is_local(Ip::v4(ip)))
        return Descriptor();
    Descriptor reservation = udp_socket();
    // No one reads it, so it gets the smallest buffer that there is.
    const int no_room = 0;
    const sockaddr_in address{AF_INET, htons(port), {htonl(ip)}, {}};
    if (reservation &&
        setsockopt(reservation.get(), SOL_SOCKET, SO_RCVBUF, &no_room, sizeof no_room) == 0 &&
        bind(reservation.get(), reinterpret_cast<const sockaddr *>(&address), sizeof address) == 0)
        return reservation;
    if (errno == EADDRINUSE)
        return make_error(WEFT_ERR_ADDRESS_IN_USE,
                          "the kernel shares this address, and its UDP port {} is in use; stop its "
                          "owner, or choose another port",
                          port);
    return system_error(fmt::format("reserve the kernel's UDP port {}", port), errno);
}

} // namespace weft::ethdev
