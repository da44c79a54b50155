// SPDX-License-Identifier: BSD-3-Clause
// The kernel's form of an IP address and a port.
#pragma once

#include "runtime/address.hpp"
#include "runtime/descriptor.hpp"

#include <netinet/in.h>

namespace weft::sockets {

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

/// The address that the socket is bound to.
SocketAddress name_of(const Descriptor &socket);

/// A socket that does not block, to be bound to `ip`. For "any" it serves both IP versions, or IPv4
/// on a host without IPv6. If it holds no descriptor, errno says why.
Descriptor open_socket(const Ip &ip, int type);

/// `protocol` is "UDP" or "TCP", and `code` is what bind(2) has left in errno.
Error bind_error(std::string_view protocol, const Ip &ip, std::uint16_t port, int code);

} // namespace weft::sockets
