// SPDX-License-Identifier: BSD-3-Clause
// Ethernet frames with ARP, IPv4, ICMP and UDP: a checked decoder and the builders. No state.
#pragma once

#include "ethdev/subnet.hpp"
#include "net/port.hpp"

namespace weft::ethdev {

inline constexpr std::size_t ethernet_header_size = 14;
inline constexpr std::size_t ip_header_size = 20;
inline constexpr std::size_t udp_header_size = 8;

/// One worker's place on the network.
struct LocalAddress {
    Mac mac;
    Subnet subnet;
    std::uint16_t port;
    std::uint16_t mtu;
    /// Every datagram has a CRC-32C, so one whose UDP checksum was left to an offload may pass.
    bool relies_on_crc = false;

    std::size_t longest_datagram() const { return mtu - ip_header_size - udp_header_size; }
};

struct Received {
    Bytes bytes;
    bool udp_verified = false; ///< The port found its UDP checksum good.
    bool continues = false;    ///< It did not fit one buffer, and `bytes` is its start.
};

enum class Verdict : std::uint8_t {
    arrival,     ///< Addressed to the local address's UDP port, or news of what it sent.
    arp,         ///< For read_arp().
    ping,        ///< For write_echo_reply().
    closed_port, ///< For write_port_unreachable().
    foreign,
    malformed,
};

/// Fills in `arrival` if that is the verdict.
Verdict classify(const Received &frame, const LocalAddress &local_address, net::Arrival &arrival);

/// The UDP port that a datagram is for, or that sent the one which an ICMP error quotes; else 0.
/// A quick look, for choosing the worker that is to classify the frame.
std::uint16_t addressee_of(Bytes frame);

struct Arp {
    bool is_request;
    Mac sender_mac;
    Ipv4 sender;
    Mac target_mac;
    Ipv4 target;
};

Arp read_arp(Bytes frame);

/// Who fills in the IPv4 and UDP checksums. With `ip_only`, software does, and UDP gets none.
enum class Checksums : std::uint8_t { software, offloaded, ip_only };

// The builders return the frame's length. `out` has room for a frame of the local address's MTU.

std::size_t write_arp(std::byte *out, const Arp &arp);
std::size_t write_datagram(std::byte *out, const LocalAddress &from, const Mac &next_hop,
                           const net::FourTuple &to, const net::Datagram &payload,
                           Checksums checksums);
std::size_t write_echo_reply(std::byte *out, const LocalAddress &from, Bytes ping);
/// No longer than the frame that it answers; 0 if that leaves no room to quote its headers.
std::size_t write_port_unreachable(std::byte *out, const LocalAddress &from, Bytes frame);

} // namespace weft::ethdev
