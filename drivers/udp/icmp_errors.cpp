// SPDX-License-Identifier: BSD-3-Clause
#include "udp/icmp_errors.hpp"

#include "common/sockets/routes.hpp"
#include "udp/control.hpp"

#include <linux/errqueue.h>
#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>

#include <algorithm>
#include <cerrno>
#include <utility>

namespace weft::udp {
namespace {

using net::Arrival;

/// As the kernel queues it: SO_EE_OFFENDER is the address that follows.
struct IcmpReport {
    sock_extended_err error;
    sockaddr_in6 offender;
};

bool is_from_a_firewall(const IcmpReport &report, const Ip &remote)
{
    const sock_extended_err &error = report.error;
    if (error.ee_errno == ECONNREFUSED) // Only the destination can say that its port is closed.
        return Ip::from(reinterpret_cast<const sockaddr &>(report.offender)).value_or(remote) !=
               remote;
    if (error.ee_origin == SO_EE_ORIGIN_ICMP6)
        return error.ee_type == ICMP6_DST_UNREACH && error.ee_errno == EACCES;
    return error.ee_type == ICMP_DEST_UNREACH &&
           (error.ee_code == ICMP_NET_ANO || error.ee_code == ICMP_HOST_ANO ||
            error.ee_code == ICMP_PKT_FILTERED);
}

std::optional<IcmpReport> find_report(msghdr &message, int family)
{
    if (family == AF_INET6)
        return find_control<IcmpReport>(message, IPPROTO_IPV6, IPV6_RECVERR);
    const auto shorter =
        find_control<std::array<std::byte, sizeof(sock_extended_err) + sizeof(sockaddr_in)>>(
            message, IPPROTO_IP, IP_RECVERR);
    if (!shorter)
        return std::nullopt;
    IcmpReport report{};
    std::memcpy(&report, shorter->data(), shorter->size());
    return report;
}

} // namespace

std::optional<Arrival> IcmpErrors::next(const Socket &socket)
{
    return queued_ ? read_queue(socket) : std::exchange(refused_, std::nullopt);
}

std::optional<Arrival> IcmpErrors::read_queue(const Socket &socket)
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
    const std::optional<IcmpReport> report = find_report(message, socket.family());
    // A local one is of a datagram too long for the interface, and lacks the port it was for.
    if (!report || report->error.ee_origin == SO_EE_ORIGIN_LOCAL)
        return std::nullopt;

    Arrival bounce{.bytes = Bytes(quote_).first(static_cast<std::size_t>(length)),
                   .path = {.remote = target.ip(), .local = {}, .port = target.port()}};
    if (is_from_a_firewall(*report, bounce.path.remote)) {
        bounce.kind = Arrival::Kind::prohibited;
    } else if (report->error.ee_errno == ECONNREFUSED) {
        bounce.kind = Arrival::Kind::port_unreachable;
    } else if (report->error.ee_errno == EMSGSIZE) {
        const std::size_t overhead = sockets::header_overhead(bounce.path.remote);
        const std::size_t mtu =
            std::clamp<std::size_t>(report->error.ee_info, overhead, UINT16_MAX);
        bounce.kind = Arrival::Kind::too_big;
        bounce.fits = static_cast<std::uint16_t>(mtu - overhead);
    } else {
        bounce.kind = Arrival::Kind::host_unreachable;
    }
    return bounce;
}

} // namespace weft::udp
