// SPDX-License-Identifier: BSD-3-Clause
// Sends a burst with one system call. Where the kernel has UDP_SEGMENT, datagrams of one length
// cross its network stack as one, unless the path asks for single datagrams.
#pragma once

#include "udp/control.hpp"
#include "udp/icmp_errors.hpp"

namespace weft::udp {

class Sender {
public:
    Sender(const Socket &socket, IcmpErrors &bounces, bool offload);

    /// As Port::send.
    std::size_t send(const net::FourTuple &path, std::span<const net::Datagram> datagrams);

private:
    static constexpr std::size_t max_burst = 64;

    std::span<mmsghdr> prepare(const net::FourTuple &path,
                               std::span<const net::Datagram> datagrams);
    void add_source(msghdr &message, const Ip &local) const;
    int transmit(std::span<mmsghdr> messages) const;
    bool give_up_segments(const net::FourTuple &path, const net::Datagram &first);

    const Socket &socket_;
    IcmpErrors &bounces_;
    bool segments_;
    bool omits_checksums_ = false;

    SocketAddress target_;
    std::array<mmsghdr, max_burst> messages_{};
    std::array<iovec, 2 * max_burst> vectors_{};
    std::array<std::size_t, max_burst> lengths_{}; ///< Of each message, in datagrams.
    std::array<ControlSpace, max_burst> controls_{};
};

} // namespace weft::udp
