// SPDX-License-Identifier: BSD-3-Clause
// Frames as another host would write them: byte by byte, with none of the driver's code.
#pragma once

#include "ethdev/subnet.hpp"
#include "runtime/segments.hpp"

#include <vector>

namespace weft::test {

using Frame = std::vector<std::byte>;

struct Party {
    ethdev::Mac mac;
    ethdev::Ipv4 ip;
    std::uint16_t port;
};

inline constexpr Party them{{2, 0, 0, 0, 0, 2}, 0x0a4d0002, 7500};
inline constexpr Party router{{2, 0, 0, 0, 0, 9}, 0x0a4d00fe, 0};

inline constexpr std::size_t ip_at = 14;
inline constexpr std::size_t udp_at = 34;
inline constexpr std::size_t udp_checksum_at = 40;

Frame arp_request(const Party &from, ethdev::Ipv4 wanted);
Frame arp_reply(const Party &from, const Party &to);
Frame ip_frame(const Party &from, const Party &to, std::uint8_t protocol, Bytes payload,
               Bytes options = {});
Frame udp_frame(const Party &from, const Party &to, Bytes payload, Bytes ip_options = {});
/// `rest` is the word after the checksum.
Frame icmp_frame(const Party &from, const Party &to, std::uint8_t type, std::uint8_t code,
                 std::uint32_t rest, Bytes body);

/// Overwrites a big-endian 16-bit field.
Frame with_field(Frame frame, std::size_t offset, std::size_t value);
/// The same within the IPv4 header, whose checksum it mends.
Frame with_ip_field(Frame frame, std::size_t offset, std::size_t value);
/// As a kernel leaves it to a transmit offload.
Frame with_unfinished_checksum(const Frame &udp);

} // namespace weft::test
