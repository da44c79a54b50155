// SPDX-License-Identifier: BSD-3-Clause
#include "udp/receiver.hpp"

#include <netinet/ip.h>
#include <netinet/udp.h>

#include <cerrno>

namespace weft::udp {
namespace {

// A socket that is never empty has by then given up all that came before a bounce.
constexpr unsigned most_refills_per_bounce = 512;

Ip destination_of(msghdr &message)
{
    Ip local;
    if (const auto v6 = find_control<in6_pktinfo>(message, IPPROTO_IPV6, IPV6_PKTINFO))
        std::memcpy(local.bytes.data(), &v6->ipi6_addr, local.bytes.size());
    else if (const auto v4 = find_control<in_pktinfo>(message, IPPROTO_IP, IP_PKTINFO))
        local = Ip::v4(ntohl(v4->ipi_spec_dst.s_addr));
    return local;
}

bool has_congestion_mark(msghdr &message)
{
    const auto v4 = find_control<std::uint8_t>(message, IPPROTO_IP, IP_TOS);
    const int traffic_class =
        v4 ? *v4 : find_control<int>(message, IPPROTO_IPV6, IPV6_TCLASS).value_or(0);
    return IPTOS_ECN(traffic_class) == IPTOS_ECN_CE;
}

} // namespace

Receiver::Receiver(const Socket &socket, const sockets::Routes &routes, IcmpErrors &bounces,
                   Mapping memory, bool offload)
    : socket_(socket), routes_(routes), bounces_(bounces), memory_(std::move(memory))
{
    socket.set(SOL_UDP, UDP_GRO, offload);
    for (std::size_t i = 0; i < slots; ++i) {
        vectors_[i] = {&memory_.bytes()[i * slot_size], slot_size};
        messages_[i].msg_hdr = {&sources_[i],
                                sizeof sources_[i],
                                &vectors_[i],
                                1,
                                &controls_[i],
                                sizeof controls_[i],
                                0};
    }
}

std::size_t Receiver::receive(std::span<net::Arrival> burst)
{
    if (train_.empty() && next_ == filled_) {
        if (!bounce_ && bounces_.pending()) [[unlikely]] {
            bounce_ = bounces_.next(socket_);
            refills_since_bounce_ = 0;
        }
        const bool overdue = bounce_ && ++refills_since_bounce_ > most_refills_per_bounce;
        if ((overdue || !refill()) && bounce_) [[unlikely]] {
            if (bounce_->kind == net::Arrival::Kind::host_unreachable &&
                routes_.dead_interface(bounce_->path.remote))
                bounce_->kind = net::Arrival::Kind::link_down;
            burst[0] = *bounce_;
            bounce_.reset();
            return 1;
        }
    }

    std::size_t count = 0;
    while (count < burst.size() && (!train_.empty() || next_ < filled_)) {
        if (train_.empty())
            take_message();
        const std::size_t length = std::min(segment_, train_.size());
        burst[count++] = {.bytes = train_.first(length), .path = from_, .is_marked = is_marked_};
        train_ = train_.subspan(length);
    }
    return count;
}

// False if the socket is empty.
bool Receiver::refill()
{
    for (mmsghdr &used : std::span(messages_).first(filled_)) {
        used.msg_hdr.msg_namelen = sizeof(SocketAddress);
        used.msg_hdr.msg_controllen = sizeof(ControlSpace);
    }
    // A lone datagram should not wait while the kernel looks for a second.
    const int received = filled_ == 0
                             ? read_one()
                             : recvmmsg(socket_.descriptor(), messages_.data(), slots, 0, nullptr);
    const bool empty = received < 0 && errno == EAGAIN;
    filled_ = static_cast<std::size_t>(std::max(received, 0));
    next_ = 0;
    if (received < 0 && !empty)
        bounces_.expect();
    return !empty;
}

// Returns what recvmmsg would.
int Receiver::read_one()
{
    const ssize_t length = recvmsg(socket_.descriptor(), &messages_[0].msg_hdr, 0);
    messages_[0].msg_len = static_cast<unsigned>(length);
    return length < 0 ? -1 : 1;
}

void Receiver::take_message()
{
    msghdr &message = messages_[next_].msg_hdr;
    train_ = {static_cast<const std::byte *>(vectors_[next_].iov_base), messages_[next_].msg_len};
    const int joined = find_control<int>(message, SOL_UDP, UDP_GRO).value_or(0);
    segment_ = joined > 0 ? static_cast<std::size_t>(joined) : train_.size();
    from_ = {sources_[next_].ip(), destination_of(message), sources_[next_].port()};
    is_marked_ = has_congestion_mark(message);
    overflows_ = find_control<std::uint32_t>(message, SOL_SOCKET, SO_RXQ_OVFL).value_or(overflows_);
    ++next_;
}

} // namespace weft::udp
