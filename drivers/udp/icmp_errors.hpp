// SPDX-License-Identifier: BSD-3-Clause
// News of datagrams that did not get through: ICMP errors from the socket's error queue (ip(7),
// IP_RECVERR), and sends that the kernel refused.
#pragma once

#include "net/port.hpp"
#include "udp/socket.hpp"
#include "wire/packet.hpp"

namespace weft::udp {

class IcmpErrors {
public:
    /// A call on the socket failed, which is how the kernel says that it has queued an error.
    void expect() { queued_ = true; }
    /// There is no way to `path` from here.
    void add_unroutable(const net::FourTuple &path)
    {
        refused_ = {.bytes = {}, .path = path, .kind = net::Arrival::Kind::host_unreachable};
    }
    /// This host's firewall has stopped a datagram to `path`.
    void add_prohibited(const net::FourTuple &path)
    {
        refused_ = {.bytes = {}, .path = path, .kind = net::Arrival::Kind::prohibited};
    }

    bool pending() const { return queued_ || refused_; }

    /// Its bytes last until the next call.
    std::optional<net::Arrival> next(const Socket &socket);

private:
    std::optional<net::Arrival> read_queue(const Socket &socket);

    bool queued_ = false;
    std::optional<net::Arrival> refused_;
    /// The transport heeds a bounce only if it has a packet's header, or a whole greeting.
    std::array<std::byte, sizeof(wire::Greeting)> quote_{};
};

} // namespace weft::udp
