// SPDX-License-Identifier: BSD-3-Clause
#include "udp/socket.hpp"

#include "runtime/result.hpp"
#include "runtime/text.hpp"

#include <linux/sock_diag.h>
#include <netinet/ip.h>
#include <sys/un.h>

#include <cerrno>
#include <cstring>

namespace weft::udp {
namespace {

/// The kernel would give the same port to each of a host's addresses. But local peers are known by
/// their port alone, so two such workers would take each other for themselves.
Result<Descriptor> reserve_on_this_host(std::uint16_t port)
{
    sockaddr_un name{AF_UNIX, {}};
    fmt::format("weft/{}/udp", port).copy(name.sun_path + 1, sizeof name.sun_path - 1);
    Descriptor reservation = Descriptor::open(socket, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (!reservation ||
        bind(reservation.get(), reinterpret_cast<sockaddr *>(&name), sizeof name) != 0)
        return sockets::bind_error("UDP", {}, port, errno);
    return reservation;
}

} // namespace

Result<Socket> Socket::open_bound(const Ip &ip, std::uint16_t port, std::size_t buffer)
{
    Descriptor descriptor = sockets::open_socket(ip, SOCK_DGRAM);
    if (!descriptor)
        return system_error("open a UDP socket", errno);
    Socket opened(std::move(descriptor));
    const int family = opened.get(SOL_SOCKET, SO_DOMAIN);
    opened.set_options(family, ip.is_any(), buffer);
    const SocketAddress wanted = SocketAddress::of(family, ip.is_any() ? Ip{} : ip, port);
    if (bind(opened.descriptor(), &wanted.any, wanted.size()) != 0)
        return sockets::bind_error("UDP", ip, port, errno);
    opened.bound_ = sockets::name_of(opened.descriptor_);
    return opened;
}

Result<Socket> Socket::open(const Ip &ip, std::uint16_t port, std::size_t buffer)
{
    Socket opened = WEFT_TRY(open_bound(ip, port, buffer));
    if (!ip.is_any())
        opened.reservation_ = WEFT_TRY(reserve_on_this_host(opened.bound_.port()));
    return opened;
}

Result<Socket> Socket::open_spare() const
{
    Socket spare = WEFT_TRY(open_bound(bound_.ip(), 0, granted(SO_SNDBUF)));
    // Nothing reads it.
    spare.set(SOL_SOCKET, SO_RCVBUF, 0);
    spare.set(IPPROTO_IP, IP_RECVERR, 0);
    spare.set(IPPROTO_IPV6, IPV6_RECVERR, 0);
    return spare;
}

void Socket::set_options(int family, bool any_address, std::size_t buffer) const
{
    set(SOL_SOCKET, SO_RCVBUF, static_cast<int>(buffer));
    set(SOL_SOCKET, SO_SNDBUF, static_cast<int>(buffer));
    set(SOL_SOCKET, SO_RXQ_OVFL, 1);

    // An IPv6 socket follows these for its IPv4 traffic. PMTUDISC_PROBE never fragments, and leaves
    // finding the path's MTU to us.
    set(IPPROTO_IP, IP_RECVERR, 1);
    set(IPPROTO_IP, IP_TOS, IPTOS_ECN_ECT0);
    set(IPPROTO_IP, IP_RECVTOS, 1);
    set(IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_PROBE);
    if (family == AF_INET) {
        set(IPPROTO_IP, IP_PKTINFO, any_address);
        return;
    }

    set(IPPROTO_IPV6, IPV6_RECVERR, 1);
    set(IPPROTO_IPV6, IPV6_TCLASS, IPTOS_ECN_ECT0);
    set(IPPROTO_IPV6, IPV6_RECVTCLASS, 1);
    set(IPPROTO_IPV6, IPV6_MTU_DISCOVER, IPV6_PMTUDISC_PROBE);
    set(IPPROTO_IPV6, IPV6_DONTFRAG, 1);
    set(IPPROTO_IPV6, IPV6_RECVPKTINFO, any_address);
}

bool Socket::set(int level, int option, int value) const
{
    return setsockopt(descriptor(), level, option, &value, sizeof value) == 0;
}

int Socket::get(int level, int option) const
{
    int value = 0;
    socklen_t size = sizeof value;
    return getsockopt(descriptor(), level, option, &value, &size) == 0 ? value : 0;
}

std::uint32_t Socket::drops() const
{
    std::array<std::uint32_t, SK_MEMINFO_VARS> figures{};
    socklen_t size = sizeof figures;
    getsockopt(descriptor(), SOL_SOCKET, SO_MEMINFO, figures.data(), &size);
    return figures[SK_MEMINFO_DROPS];
}

} // namespace weft::udp
