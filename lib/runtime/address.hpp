// SPDX-License-Identifier: BSD-3-Clause
// Where an endpoint is, and its text form.
#pragma once

#include <weft/result.hpp>

#include <sys/socket.h>

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace weft {

/// An IPv6 address, or an IPv4 one mapped into it (::ffff:a.b.c.d), in network byte order.
struct Ip {
    std::array<std::uint8_t, 16> bytes{};

    static Ip v4(std::uint32_t host_order);
    static Ip loopback() { return v4(0x7f000001); }
    /// Empty unless the family is AF_INET or AF_INET6.
    static std::optional<Ip> from(const sockaddr &address);

    bool is_v4() const;
    /// The IPv4 address in host byte order.
    std::uint32_t as_v4() const;
    bool is_any() const;
    bool is_loopback() const;
    bool is_link_local() const { return bytes[0] == 0xfe && (bytes[1] & 0xc0) == 0x80; }
    auto operator<=>(const Ip &) const = default;
};

/// One network namespace of one boot of one machine. All zero: not known.
struct HostId {
    std::array<std::uint8_t, 16> bytes{};

    /// The calling thread's.
    static HostId current();
    bool known() const { return *this != HostId{}; }
    auto operator<=>(const HostId &) const = default;
};

/// Which of a worker's endpoints. The first is 0.
enum class EndpointIndex : std::uint16_t {};

/// Drawn at random when a worker opens. 0: not known.
enum class WorkerId : std::uint64_t {};

struct Address {
    HostId host;
    Ip ip;
    std::uint16_t port = 0;
    EndpointIndex context{};
    /// The IP and port are a NAT's, which may give them to another worker. Only `worker` counts.
    bool is_behind_nat = false;
    WorkerId worker{};

    auto operator<=>(const Address &) const = default;
};

/// Whether this host's kernel answers to the address.
bool is_local(const Ip &ip);

/// Reads `HOST:PORT[/CONTEXT]` and resolves the name. The host is known only if it is this one.
Result<Address> resolve_address(std::string_view text);

std::string to_string(const Ip &ip);
std::string to_string(const Address &address);

} // namespace weft
