// SPDX-License-Identifier: BSD-3-Clause
// A bound UDP socket with the options that the driver needs, for one IP version or both.
#pragma once

#include "runtime/address.hpp"
#include "runtime/descriptor.hpp"

#include <netinet/in.h>

namespace weft::udp {

struct SocketAddress {
    /// `family` is the socket's: an IPv6 one takes IPv4 addresses in their mapped form.
    static SocketAddress of(int family, const Ip &ip, std::uint16_t port);

    Ip ip() const { return Ip::from(any).value_or(Ip{}); }
    std::uint16_t port() const
    {
        return ntohs(any.sa_family == AF_INET ? v4.sin_port : v6.sin6_port);
    }
    socklen_t size() const { return any.sa_family == AF_INET ? sizeof v4 : sizeof v6; }

    union {
        sockaddr_in6 v6{};
        sockaddr_in v4;
        sockaddr any;
    };
};

inline int family_of(const Ip &ip) { return ip.is_v4() ? AF_INET : AF_INET6; }

class Socket {
public:
    /// On "any" it serves both IP versions, or IPv4 on a host without IPv6. The kernel picks the
    /// port if it is 0, and may grant less than `buffer` bytes each way.
    static Result<Socket> open(const Ip &ip, std::uint16_t port, std::size_t buffer);

    int descriptor() const { return descriptor_.get(); }
    int family() const { return bound_.any.sa_family; }
    const SocketAddress &bound() const { return bound_; }

    /// False if the kernel does not know the option.
    bool set(int level, int option, int value) const;
    /// 0 if it does not.
    int get(int level, int option) const;

    /// Of the bytes asked for with SO_RCVBUF or SO_SNDBUF. The kernel reports twice as many.
    std::size_t granted(int option) const
    {
        return static_cast<std::size_t>(get(SOL_SOCKET, option)) / 2;
    }
    /// Datagrams that found the buffer full, or had a wrong checksum.
    std::uint32_t drops() const;

private:
    explicit Socket(Descriptor descriptor) : descriptor_(std::move(descriptor)) {}
    void set_options(int family, bool any_address, std::size_t buffer) const;

    Descriptor descriptor_;
    Descriptor reservation_;
    SocketAddress bound_;
};

} // namespace weft::udp
