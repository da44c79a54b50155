// SPDX-License-Identifier: BSD-3-Clause
#include "udp/socket.hpp"

#include "runtime/text.hpp"

#include <linux/sock_diag.h>
#include <netinet/ip.h>
#include <sys/un.h>

#include <cerrno>
#include <cstring>

namespace weft::udp {
namespace {

Descriptor open_socket(int family)
{
    return Descriptor::open(socket, family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

Error bind_error(const Ip &ip, std::uint16_t port, int code)
{
    if (code == EADDRINUSE)
        return make_error(WEFT_ERR_ADDRESS_IN_USE,
                          "UDP port {} is in use; stop its owner, or choose another port", port);
    if (code == EADDRNOTAVAIL || code == EINVAL)
        return make_error(WEFT_ERR_INVALID,
                          "cannot listen on {}: it is no usable address of this host; use one of "
                          "its own, or 0.0.0.0",
                          to_string(ip));
    if (code == EACCES)
        return make_error(WEFT_ERR_RESOURCE,
                          "UDP port {} needs privileges; choose one from 1024 up", port);
    return system_error(fmt::format("bind UDP port {}", port), code);
}

/// The kernel would give the same port to each of a host's addresses. But local peers are known by
/// their port alone, so two such workers would take each other for themselves.
Result<Descriptor> reserve_on_this_host(std::uint16_t port)
{
    sockaddr_un name{AF_UNIX, {}};
    fmt::format("weft/{}/udp", port).copy(name.sun_path + 1, sizeof name.sun_path - 1);
    Descriptor reservation = open_socket(AF_UNIX);
    if (!reservation ||
        bind(reservation.get(), reinterpret_cast<sockaddr *>(&name), sizeof name) != 0)
        return bind_error({}, port, errno);
    return reservation;
}

} // namespace

SocketAddress SocketAddress::of(int family, const Ip &ip, std::uint16_t port)
{
    SocketAddress address;
    if (family == AF_INET) {
        address.v4 = {AF_INET, htons(port), {htonl(ip.as_v4())}, {}};
    } else {
        address.v6.sin6_family = AF_INET6;
        address.v6.sin6_port = htons(port);
        std::memcpy(&address.v6.sin6_addr, ip.bytes.data(), ip.bytes.size());
    }
    return address;
}

Result<Socket> Socket::open(const Ip &ip, std::uint16_t port, std::size_t buffer)
{
    int family = ip.is_any() ? AF_INET6 : family_of(ip);
    Descriptor descriptor = open_socket(family);
    if (!descriptor && ip.is_any()) {
        family = AF_INET;
        descriptor = open_socket(family);
    }
    if (!descriptor)
        return system_error("open a UDP socket", errno);

    Socket opened(std::move(descriptor));
    opened.set_options(family, ip.is_any(), buffer);
    opened.bound_ = SocketAddress::of(family, ip.is_any() ? Ip{} : ip, port);
    socklen_t size = opened.bound_.size();
    if (bind(opened.descriptor(), &opened.bound_.any, size) != 0 ||
        getsockname(opened.descriptor(), &opened.bound_.any, &size) != 0)
        return bind_error(ip, port, errno);
    Result<Descriptor> reservation =
        ip.is_any() ? Descriptor() : reserve_on_this_host(opened.bound_.port());
    if (!reservation)
        return reservation.error();
    opened.reservation_ = std::move(*reservation);
    return opened;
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
    set(IPPROTO_IPV6, IPV6_V6ONLY, 0);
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
