// SPDX-License-Identifier: BSD-3-Clause
// Where an endpoint is, and its text form.
#pragma once

#include <weft/result.hpp>

#include <sys/socket.h>

#include <array>
#include <bit>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace weft {

/// An IPv6 address, or an IPv4 one mapped into it (::ffff:a.b.c.d), in network byte order.
struct Ip {
    __extension__ using Number = unsigned __int128;

    std::array<std::uint8_t, 16> bytes{};

    static constexpr Ip from_number(Number number)
    {
        return std::bit_cast<Ip>(std::array{__builtin_bswap64(std::uint64_t(number >> 64)),
                                            __builtin_bswap64(std::uint64_t(number))});
    }
    static constexpr Ip v4(std::uint32_t host_order)
    {
        return from_number(Number{0xffff} << 32 | host_order);
    }
    static Ip loopback() { return v4(0x7f000001); }
    /// Empty unless the family is AF_INET or AF_INET6.
    static std::optional<Ip> from(const sockaddr &address);

    constexpr Number number() const
    {
        const auto halves = std::bit_cast<std::array<std::uint64_t, 2>>(bytes);
        return Number{__builtin_bswap64(halves[0])} << 64 | __builtin_bswap64(halves[1]);
    }
    constexpr bool is_v4() const { return number() >> 32 == 0xffff; }
    /// The IPv4 address in host byte order.
    constexpr std::uint32_t as_v4() const { return static_cast<std::uint32_t>(number()); }
    bool is_any() const;
    bool is_loopback() const;
    bool is_link_local() const { return bytes[0] == 0xfe && (bytes[1] & 0xc0) == 0x80; }
    /// The default would call memcmp, several times for each packet.
    constexpr bool operator==(const Ip &other) const
    {
        return std::bit_cast<Number>(bytes) == std::bit_cast<Number>(other.bytes);
    }
    auto operator<=>(const Ip &) const = default;
};

/// One network namespace of one boot of one machine. All zero: not known.
struct HostId {
    std::array<std::uint8_t, 8> bytes{};

    /// The calling thread's.
    static HostId current();
    bool known() const { return *this != HostId{}; }
    auto operator<=>(const HostId &) const = default;
};

/// Which of a worker's endpoints. The first is 0.
enum class EndpointIndex : std::uint16_t {};

/// Drawn at random when a worker opens. 0: not known.
enum class WorkerId : std::uint64_t {};

/// As many IPs as fit the room that a weft_address has left: six of IPv4, or two and one of IPv6.
struct PackedIps {
    /// Does nothing if it does not fit.
    void add(const Ip &ip);
    std::vector<Ip> all() const;
    bool empty() const { return v4_count + v6_count == 0; }
    bool is_valid() const { return 4U * v4_count + 16U * v6_count <= bytes.size(); }
    auto operator<=>(const PackedIps &) const = default;

    std::uint8_t v4_count = 0;
    std::uint8_t v6_count = 0;
    std::array<std::uint8_t, 24> bytes{}; ///< IPv4 from the start, and IPv6 at the end.
};

struct Address {
    HostId host;
    Ip ip;
    std::uint16_t port = 0;
    EndpointIndex context{};
    /// The IP and port are a NAT's, which may give them to another worker. Only `worker` counts.
    bool is_behind_nat = false;
    WorkerId worker{};
    PackedIps other_ips = {}; ///< Where the same worker listens too, in case `ip` leads nowhere.

    auto operator<=>(const Address &) const = default;
};

/// Whether this host's kernel answers to the address.
bool is_local(const Ip &ip);

/// Reads `HOST:PORT[/CONTEXT]` and resolves the name. The host is known only if it is this one.
Result<Address> resolve_address(std::string_view text);

std::string to_string(const Ip &ip);
std::string to_string(const Address &address);

} // namespace weft
