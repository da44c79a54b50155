// SPDX-License-Identifier: BSD-3-Clause
// The datagrams of the reliable layer. doc/protocol.md draws the layouts and says how
// they are used.
#pragma once

#include "runtime/address.hpp"
#include "runtime/job_key.hpp"
#include "wire/bytes.hpp"

#include <cstdint>
#include <optional>

namespace weft::wire {

/// Each side of a connection picks the id by which packets to it are found. Never 0.
enum class ConnectionId : std::uint64_t {};

enum class PacketType : std::uint8_t {
    datagram = 0xd0, ///< It starts with a DatagramHeader.
    // These start with a PacketHeader.
    data = 0xe0,
    ack,
    probe,
    close,
    reset,
    // These are a Greeting.
    hello = 0xf0,
    challenge,
    join,
    welcome,
    refusal,
};

/// What one side has received.
struct Receipt {
    static constexpr std::uint32_t bits = 32;

    std::uint32_t next;   ///< Every data packet before this one is there.
    std::uint32_t bitmap; ///< Bit i: so is packet `next + i`. An ack's payload continues it.
    std::uint16_t echo;   ///< The serial of the data packet or probe that came last.
    std::uint16_t serial; ///< Counts the sender's own data packets and probes, repeats included.
};

struct PacketHeader {
    enum Flag : std::uint8_t {
        checksummed = 1,
        ack_now = 2,
        bitmap_cut = 4, ///< Packets beyond the bitmap have arrived too.
    };

    PacketType type;
    std::uint8_t flags = 0;
    std::uint8_t piece = 0;
    std::uint8_t pieces = 0; ///< Not 0 if a data packet had to be cut.
    std::uint32_t checksum = 0;
    ConnectionId connection{}; ///< The receiver's id; in a reset, the sender's.
    /// Data: its sequence number. Ack: the length of the longest probe that it answers. Close: 0,
    /// or a CloseStatus of rdma.hpp.
    std::uint32_t number = 0;
    Receipt receipt{};
};
static_assert(Field<PacketHeader> && sizeof(PacketHeader) == 32);

/// Every piece of a cut packet but the last carries this much.
inline constexpr std::size_t piece_size = 512;

/// No data packet is sent this far, or farther, beyond the receiver's `next`.
inline constexpr std::uint32_t sequence_window = 2048;

/// What each side says about itself and about the connection that it wants.
struct Offer {
    enum Feature : std::uint32_t {
        checksums = 1,
        negotiates = 2, ///< If both do, the connection begins with the notices of rdma.hpp.
        insists = 4,    ///< It takes no peer that does not.
        /// Send to it with neither segmentation offload nor UDP checksums. Comes with `checksums`.
        single_datagrams = 8,
    };

    ConnectionId connection;
    std::uint64_t incarnation;
    std::uint16_t oldest_version;
    std::uint16_t newest_version;
    std::uint32_t features; ///< Unknown bits are ignored.
    std::uint32_t first_sequence;
    std::uint16_t max_datagram;
    std::uint16_t queue_depth;
    std::uint16_t port; ///< Of its Weft address, which need not be the UDP port.
    EndpointIndex from;
    EndpointIndex to;
    std::uint16_t reserved = 0;
};

enum class Refusal : std::uint8_t { none, version, job_key, no_endpoint, link, no_key };

/// All five have one size, so that no answer is larger than its question. Later wire versions
/// keep this layout and may add to its end.
struct Greeting {
    static constexpr std::uint16_t weft_magic = 0x6657; // "Wf"

    PacketType type;
    Refusal refusal = Refusal::none;
    std::uint16_t magic = weft_magic;
    std::uint32_t checksum = 0;
    ConnectionId connection{}; ///< The receiver's id; 0 in a hello or join.
    Offer offer{};
    JobKey::Proof cookie{};
    JobKey::Proof proof{};
};
static_assert(Field<Greeting> && sizeof(Greeting) == 88);

/// A datagram endpoint's packet, which belongs to no connection. One frame follows.
struct DatagramHeader {
    PacketType type = PacketType::datagram;
    std::uint8_t version = 1;
    std::uint16_t magic = Greeting::weft_magic;
    std::uint32_t checksum = 0;
    JobKey::Proof proof{}; ///< Of all that follows it.
    EndpointIndex from{};
    EndpointIndex to{};
};
static_assert(Field<DatagramHeader> && sizeof(DatagramHeader) == 28);

inline bool is_unconnected(Bytes datagram)
{
    return !datagram.empty() && static_cast<PacketType>(datagram[0]) == PacketType::datagram;
}

inline bool is_greeting(Bytes datagram)
{
    return !datagram.empty() && static_cast<PacketType>(datagram[0]) >= PacketType::hello;
}

/// Empty if the datagram is too short, or of no known type.
inline std::optional<PacketHeader> decode_header(Bytes datagram)
{
    Reader reader(datagram);
    const auto header = reader.get<PacketHeader>();
    if (!reader.ok() || header.type < PacketType::data || header.type > PacketType::reset)
        return std::nullopt;
    return header;
}

std::optional<Greeting> decode_greeting(Bytes datagram);

/// Fills in the CRC-32C of a whole datagram of any layout.
void write_checksum(MutableBytes datagram);
/// For a datagram that decodes.
bool checksum_holds(Bytes datagram);

/// The fields side by side, as a statement to prove.
template <Field... T>
auto pack(const T &...fields)
{
    std::array<std::byte, (sizeof fields + ...)> bytes;
    Writer(bytes.data()).put(fields...);
    return bytes;
}

// Each side proves the key over something fresh that the other chose.
inline auto join_statement(const Offer &connector, const JobKey::Proof &cookie)
{
    return wire::pack(PacketType::join, connector, cookie);
}

inline auto welcome_statement(const Offer &listener, const Offer &connector)
{
    return wire::pack(PacketType::welcome, listener, connector);
}

/// Compares sequence numbers across their wrap.
constexpr bool precedes(std::uint32_t earlier, std::uint32_t later)
{
    return static_cast<std::int32_t>(earlier - later) < 0;
}

} // namespace weft::wire
