// SPDX-License-Identifier: BSD-3-Clause
// Sends a burst with one system call. Where the kernel has UDP_SEGMENT, datagrams of one length
// cross its network stack as one, unless the path asks for single datagrams.
#pragma once

#include "udp/control.hpp"
#include "udp/icmp_errors.hpp"

namespace weft::udp {

class Sender {
public:
    Sender(Socket &socket, IcmpErrors &bounces, bool offload);

    /// As Port::send.
    std::size_t send(const net::FourTuple &path, std::span<const net::Datagram> datagrams);

private:
    static constexpr std::size_t max_burst = 64;

    /// Null if it cannot be opened.
    Socket *socket_for(std::uint8_t flow);
    std::span<mmsghdr> prepare(const net::FourTuple &path,
                               std::span<const net::Datagram> datagrams);
    void add_source(msghdr &message, const Ip &local) const;
    int transmit(std::span<mmsghdr> messages) const;
    bool give_up_segments(const net::FourTuple &path, const net::Datagram &first);

    Socket &socket_;
    std::array<std::optional<Socket>, net::source_ports - 1> spares_; ///< Opened on first use.
    Socket *sending_ = &socket_;
    IcmpErrors &bounces_;
    bool segments_;

    SocketAddress target_;
    std::array<mmsghdr, max_burst> messages_{};
    std::array<iovec, 2 * max_burst> vectors_{};
    std::array<std::size_t, max_burst> lengths_{}; ///< Of each message, in datagrams.
    std::array<ControlSpace, max_burst> controls_{};
};

} // namespace weft::udp
