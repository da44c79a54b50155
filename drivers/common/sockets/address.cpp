// SPDX-License-Identifier: BSD-3-Clause
#include "common/sockets/address.hpp"

#include "runtime/text.hpp"

#include <cstring>

namespace weft::sockets {

SocketAddress SocketAddress::of(int family, const Ip &ip, std::uint16_t port)
{
    SocketAddress address;
    if (family == AF_INET) {
        address.v4 = {AF_INET, htons(port), {htonl(ip.as_v4())}, {}};
    } else {
        address.v6.sin6_family = AF_INET6;
        address.v6.sin6_port = htons(port);
        std::memcpy(&address.v6.sin6_addr, ip.bytes.data(), ip.bytes.size());
    }
    return address;
}

SocketAddress name_of(const Descriptor &socket)
{
    SocketAddress address;
    socklen_t size = sizeof address;
    getsockname(socket.get(), &address.any, &size);
    return address;
}

Descriptor open_socket(const Ip &ip, int type)
{
    type |= SOCK_NONBLOCK | SOCK_CLOEXEC;
    if (!ip.is_any())
        return Descriptor::open(socket, family_of(ip), type, 0);
    Descriptor both = Descriptor::open(socket, AF_INET6, type, 0);
    if (!both)
        return Descriptor::open(socket, AF_INET, type, 0);
    const int no = 0;
    setsockopt(both.get(), IPPROTO_IPV6, IPV6_V6ONLY, &no, sizeof no);
    return both;
}

Error bind_error(std::string_view protocol, const Ip &ip, std::uint16_t port, int code)
{
    if (code == EADDRINUSE)
        return make_error(WEFT_ERR_ADDRESS_IN_USE,
                          "{} port {} is in use; stop its owner, or choose another port", protocol,
                          port);
    if (code == EADDRNOTAVAIL || code == EINVAL)
        return make_error(WEFT_ERR_INVALID,
                          "cannot listen on {}: it is no usable address of this host; use one of "
                          "its own, or 0.0.0.0",
                          to_string(ip));
    if (code == EACCES)
        return make_error(WEFT_ERR_RESOURCE, "{} port {} needs privileges; choose one from 1024 up",
                          protocol, port);
    return system_error(fmt::format("bind {} port {}", protocol, port), code);
}

} // namespace weft::sockets
