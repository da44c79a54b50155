// SPDX-License-Identifier: BSD-3-Clause
#include "udp/sender.hpp"

#include "runtime/log.hpp"
#include "runtime/unwinding.hpp"

#include <netinet/udp.h>

#include <cerrno>

namespace weft::udp {
namespace {

const Log sender_log("udp");

// The payload of the longest IPv4 datagram, which a train of segments must fit in.
constexpr std::size_t longest_train = 65507;

// How many of the first datagrams can go as one train: all of one length, but for a shorter last.
std::size_t train_length(std::span<const net::Datagram> datagrams)
{
    const std::size_t segment = datagrams.front().size();
    std::size_t count = 1;
    while (count < datagrams.size() && (count + 1) * segment <= longest_train &&
           datagrams[count - 1].size() == segment && datagrams[count].size() <= segment)
        ++count;
    return count;
}

/// Bytes that follow the last in memory share its vector, which the kernel copies faster.
void append(msghdr &message, Bytes bytes)
{
    iovec *next = message.msg_iov + message.msg_iovlen;
    if (message.msg_iovlen != 0 &&
        static_cast<const std::byte *>(next[-1].iov_base) + next[-1].iov_len == bytes.data())
        next[-1].iov_len += bytes.size();
    else if (!bytes.empty())
        message.msg_iov[message.msg_iovlen++] = {const_cast<std::byte *>(bytes.data()),
                                                 bytes.size()};
}

} // namespace

Sender::Sender(Socket &socket, IcmpErrors &bounces, bool offload)
    : socket_(socket), bounces_(bounces), segments_(offload && socket.set(SOL_UDP, UDP_SEGMENT, 0))
{
}

Socket *Sender::socket_for(std::uint8_t flow)
{
    if (flow == 0)
        return &socket_;
    std::optional<Socket> &spare = spares_[flow - 1U];
    if (!spare)
        if_memory_allows([&] {
            if (Result<Socket> opened = socket_.open_spare())
                spare.emplace(std::move(*opened));
        });
    return spare ? &*spare : nullptr;
}

std::size_t Sender::send(const net::FourTuple &path, std::span<const net::Datagram> datagrams)
{
    datagrams = datagrams.first(std::min(datagrams.size(), max_burst));
    sending_ = socket_for(path.flow);
    if (!sending_) [[unlikely]]
        return datagrams.size();
    sending_->omit_checksums(path.single_datagrams);
    std::size_t taken = 0;
    bool failed_before = false;
    while (taken < datagrams.size()) {
        const std::span<mmsghdr> messages = prepare(path, datagrams.subspan(taken));
        const int sent = transmit(messages);
        const int code = errno;
        for (int i = 0; i < sent; ++i)
            taken += lengths_[static_cast<std::size_t>(i)];
        if (taken == datagrams.size() || (sent < 0 && code == EAGAIN)) [[likely]]
            break;

        // The error may belong to an earlier datagram to any peer, so it counts only if it repeats.
        bounces_.expect();
        const bool refused = sent < 0 && (failed_before || code == ENOBUFS);
        failed_before = sent < 0 && !refused;
        if (!refused)
            continue;
        const std::size_t failed = lengths_.front();
        if ((code == EIO || code == EINVAL) && failed > 1 &&
            give_up_segments(path, datagrams[taken]))
            continue;
        if (code == ENETUNREACH || code == EHOSTUNREACH || code == ENETDOWN)
            bounces_.add_unroutable(path);
        else if (code == EPERM)
            bounces_.add_prohibited(path);
        taken += failed;
    }
    return taken;
}

std::span<mmsghdr> Sender::prepare(const net::FourTuple &path,
                                   std::span<const net::Datagram> datagrams)
{
    target_ = SocketAddress::of(socket_.family(), path.remote, path.port);
    iovec *vector = vectors_.data();

    const bool segments = segments_ && !path.single_datagrams;
    std::size_t count = 0;
    for (std::size_t at = 0; at < datagrams.size(); ++count) {
        const std::size_t length = segments ? train_length(datagrams.subspan(at)) : 1;
        msghdr &message = messages_[count].msg_hdr;
        message = {&target_, target_.size(), vector, 0, &controls_[count], 0, 0};
        for (const net::Datagram &datagram : datagrams.subspan(at, length)) {
            append(message, datagram.head);
            append(message, datagram.tail);
        }
        vector += message.msg_iovlen;
        lengths_[count] = length;
        if (!path.ecn) [[unlikely]] // The socket's default is ECT(0).
            path.remote.is_v4() ? add_control(message, IPPROTO_IP, IP_TOS, 0)
                                : add_control(message, IPPROTO_IPV6, IPV6_TCLASS, 0);
        if (length > 1)
            add_control(message, SOL_UDP, UDP_SEGMENT,
                        static_cast<std::uint16_t>(datagrams[at].size()));
        if (!path.local.is_any())
            add_source(message, path.local);
        at += length;
    }
    return std::span(messages_).first(count);
}

void Sender::add_source(msghdr &message, const Ip &local) const
{
    const SocketAddress source = SocketAddress::of(socket_.family(), local, 0);
    if (socket_.family() == AF_INET)
        add_control(message, IPPROTO_IP, IP_PKTINFO, in_pktinfo{0, source.v4.sin_addr, {}});
    else
        add_control(message, IPPROTO_IPV6, IPV6_PKTINFO, in6_pktinfo{source.v6.sin6_addr, 0});
}

int Sender::transmit(std::span<mmsghdr> messages) const
{
    if (messages.size() == 1)
        return sendmsg(sending_->descriptor(), &messages[0].msg_hdr, 0) < 0 ? -1 : 1;
    return sendmmsg(sending_->descriptor(), messages.data(), static_cast<unsigned>(messages.size()),
                    0);
}

// Some kernels refuse trains on some devices. They are to blame if a train's first segment passes
// alone; the peer will drop its second copy.
bool Sender::give_up_segments(const net::FourTuple &path, const net::Datagram &first)
{
    if (transmit(prepare(path, {&first, 1})) < 0)
        return false;
    segments_ = false;
    sender_log.info("the kernel refuses UDP_SEGMENT on this route, so datagrams go one by one");
    return true;
}

} // namespace weft::udp
