// SPDX-License-Identifier: BSD-3-Clause
// Receives a burst with one system call, and cuts apart the datagrams that UDP_GRO has joined.
#pragma once

#include "common/sockets/routes.hpp"
#include "runtime/mapping.hpp"
#include "udp/control.hpp"
#include "udp/icmp_errors.hpp"

namespace weft::udp {

class Receiver {
public:
    static constexpr std::size_t slots = 32;
    /// The longest datagram or train, and a little more to spread the slots over the cache.
    static constexpr std::size_t slot_size = (std::size_t{64} << 10) + 23 * cache_line;

    Receiver(const Socket &socket, const sockets::Routes &routes, IcmpErrors &bounces,
             Mapping memory, bool offload);

    /// As Port::receive.
    std::size_t receive(std::span<net::Arrival> burst);
    /// As Port::overflows.
    std::uint32_t overflows() const { return overflows_; }
    bool is_drained() const
    {
        return train_.empty() && next_ == filled_ && !bounce_ && !bounces_.pending();
    }

private:
    bool refill();
    int read_one();
    void take_message();

    const Socket &socket_;
    const sockets::Routes &routes_;
    IcmpErrors &bounces_;
    Mapping memory_;

    std::size_t filled_ = 0; ///< Messages from the last call of the kernel,
    std::size_t next_ = 0;   ///< and the first that is still untouched.
    Bytes train_;            ///< What is left of the one before that.
    std::size_t segment_ = 0;
    net::FourTuple from_;
    bool is_marked_ = false;
    std::uint32_t overflows_ = 0;

    /// It waits for the datagrams that it overtook, which may be its peer's last words.
    std::optional<net::Arrival> bounce_;
    unsigned refills_since_bounce_ = 0;

    std::array<mmsghdr, slots> messages_{};
    std::array<iovec, slots> vectors_{};
    std::array<SocketAddress, slots> sources_{};
    std::array<ControlSpace, slots> controls_{};
};

} // namespace weft::udp
