// SPDX-License-Identifier: BSD-3-Clause
#include "udp/bounces.hpp"

#include "udp/control.hpp"
#include "udp/routes.hpp"

#include <linux/errqueue.h>

#include <algorithm>
#include <cerrno>

namespace weft::udp {
namespace {

using reliable::Arrival;

Arrival::Kind why_unreachable(const Ip &remote)
{
    return dead_interface(remote) ? Arrival::Kind::link_down : Arrival::Kind::host_unreachable;
}

} // namespace

std::optional<Arrival> Bounces::next(const Socket &socket)
{
    if (queued_)
        return read_queue(socket);
    const std::optional<reliable::Path> path = std::exchange(unroutable_, std::nullopt);
    if (!path)
        return std::nullopt;
    return Arrival{.bytes = {}, .path = *path, .kind = why_unreachable(path->remote)};
}

std::optional<Arrival> Bounces::read_queue(const Socket &socket)
{
    SocketAddress target;
    ControlSpace control;
    iovec quote{quote_.data(), quote_.size()};
    msghdr message{&target, sizeof target, &quote, 1, &control, sizeof control, 0};
    const ssize_t length = recvmsg(socket.descriptor(), &message, MSG_ERRQUEUE);
    if (length < 0) {
        queued_ = false;
        return std::nullopt;
    }
    const auto report = socket.family() == AF_INET
                            ? find_control<sock_extended_err>(message, IPPROTO_IP, IP_RECVERR)
                            : find_control<sock_extended_err>(message, IPPROTO_IPV6, IPV6_RECVERR);
    // A local one is of a datagram too long for the interface, and lacks the port it was for.
    if (!report || report->ee_origin == SO_EE_ORIGIN_LOCAL)
        return std::nullopt;

    Arrival bounce{.bytes = Bytes(quote_).first(static_cast<std::size_t>(length)),
                   .path = {.remote = target.ip(), .local = {}, .port = target.port()}};
    if (report->ee_errno == ECONNREFUSED) {
        bounce.kind = Arrival::Kind::port_unreachable;
    } else if (report->ee_errno == EMSGSIZE) {
        const std::size_t overhead = header_overhead(bounce.path.remote);
        const std::size_t mtu = std::clamp<std::size_t>(report->ee_info, overhead, UINT16_MAX);
        bounce.kind = Arrival::Kind::too_big;
        bounce.fits = static_cast<std::uint16_t>(mtu - overhead);
    } else {
        bounce.kind = why_unreachable(bounce.path.remote);
    }
    return bounce;
}

} // namespace weft::udp
