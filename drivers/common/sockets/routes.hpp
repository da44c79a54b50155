// SPDX-License-Identifier: BSD-3-Clause
// What the kernel knows of interfaces and routes. Nothing here sends a packet.
#pragma once

#include "common/sockets/address.hpp"
#include "net/port.hpp"
#include "runtime/interfaces.hpp"

namespace weft::sockets {

/// The IP and UDP headers of a datagram to or from this address.
inline std::size_t header_overhead(const Ip &ip) { return ip.is_v4() ? 28 : 48; }

/// The interfaces that one port may use, as they were at the last has_changed().
class Routes {
public:
    /// For a socket with that address. `names` is as Settings::interfaces.
    static Result<Routes> open(const SocketAddress &bound, std::string_view names);

    /// The address at which other hosts most likely reach the port; loopback if it has no other.
    Ip public_ip() const;
    // As in net::Port.
    Result<net::Route> route(const Ip &remote) const;
    std::vector<net::Route> other_routes(const Ip &remote) const;
    std::vector<net::LocalIp> ips() const;
    bool has_changed();

    bool has_names() const { return !names_.empty(); }
    /// Whether the host has the address, on an interface that the port may use.
    bool admits(const Ip &local) const;
    /// The interface on whose subnet `remote` lies, if that is down or has no carrier. Else null.
    const Interface *dead_interface(const Ip &remote) const;

private:
    Routes() = default;

    void load();
    Error no_route(const Ip &remote, int code) const;
    /// The route from `local`, which may be "any".
    Result<net::Route> look_up(const Ip &local, const Ip &remote) const;
    /// Null if the host does not have it.
    const Interface *interface_with(const Ip &ip) const;
    /// Those that leave by an interface that is not `taken`, because of their source addresses.
    std::vector<net::Route> routes_by_source(std::span<const net::LocalIp> sources,
                                             const Ip &remote, std::vector<unsigned> taken) const;
    Result<net::Route> route_from_bound(const Ip &remote) const;

    Ip bound_;
    bool has_ipv6_ = false;
    std::vector<std::string> names_;
    Descriptor changes_; ///< A netlink socket.
    bool is_stale_ = false;
    std::vector<Interface> interfaces_;   ///< The best first.
    std::vector<Interface> admitted_;     ///< Those of them that the port may use.
    std::vector<net::LocalIp> ruled_ips_; ///< Those of ips() that a SourceRule selects.
};

} // namespace weft::sockets
