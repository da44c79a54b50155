// SPDX-License-Identifier: BSD-3-Clause
// The datagrams of the network transport. doc/protocol.md draws the layouts and gives the reasons.
#pragma once

#include "runtime/address.hpp"
#include "wire/bytes.hpp"

#include <array>
#include <optional>

namespace weft::wire {

inline constexpr std::uint16_t network_version = 3;

/// Each side of a connection picks the id by which packets to it are found. Never 0.
enum class ConnectionId : std::uint64_t {};

/// An AES-GCM tag, or an HMAC-SHA-256 that is cut to the same length.
using Tag = std::array<std::byte, 16>;

enum class PacketType : std::uint8_t {
    datagram = 0xd0, ///< It starts with a DatagramHeader.

    // These start with a PacketHeader.
    data = 0xe0,
    ack,
    probe,
    close,
    reset,
    check, ///< Its payload is a PathCheck, and may go on with an IpList.
    echo,  ///< The answer to a check. Its payload is a PathCheck.

    // These start with a Greeting.
    hello = 0xf0,
    challenge,
    join,
    welcome,
    refusal,
};

/// The part of a connection's packet that is never encrypted. A Tag follows if the packet is
/// encrypted, or a CRC-32C if it is checksummed; then come a Control and the payload. A reset has
/// only this and a Tag.
struct PacketHeader {
    enum Flag : std::uint8_t {
        encrypted = 1,
        checksummed = 2,
        ack_now = 4,
        has_gap = 8,     ///< The sender holds data beyond Control::next.
        bulk = 16,       ///< The payload is the head of one frame, and bytes for a user's buffer.
        overflowed = 32, ///< The sender's own port has just dropped packets, for lack of room.
        spare_port = 64, ///< It left from a UDP port at which the sender does not listen.
    };

    PacketType type;
    std::uint8_t flags = 0;
    std::uint8_t path = 0;
    std::uint8_t epoch = 0;    ///< Counts the updates of the key that sealed this packet.
    std::uint32_t number = 0;  ///< The low half of the path's packet number.
    ConnectionId connection{}; ///< The receiver's id; in a reset, the sender's.
};
static_assert(Field<PacketHeader> && sizeof(PacketHeader) == 16);

struct Control {
    /// Data: its sequence number. Ack: the length of the longest probe that it answers. Close: 0,
    /// or a CloseStatus of rdma.hpp.
    std::uint32_t value = 0;
    std::uint8_t piece = 0;
    std::uint8_t pieces = 0; ///< Not 0 if a data packet had to be cut.
    std::uint16_t marks = 0; ///< Counts the packets that came with ECN's "congestion experienced".
    std::uint32_t next = 0;  ///< All data before this sequence number has come.
    std::uint32_t largest = 0; ///< The highest packet number that has come.
};
static_assert(Field<Control> && sizeof(Control) == 16);

/// The most that stands before a payload.
inline constexpr std::size_t packet_overhead = sizeof(PacketHeader) + sizeof(Tag) + sizeof(Control);
/// Every piece of a cut packet but the last carries this much.
inline constexpr std::size_t piece_size = 496;
/// No data is sent this far, or farther, beyond the receiver's `next`.
inline constexpr std::uint32_t sequence_window = 1 << 16;
/// An ack's payload may be a bitmap of this many packet numbers: bit `n % ack_bits` is for number
/// n. It reaches down from the 64-bit word that holds Control::largest.
inline constexpr std::size_t ack_bits = 2048;

enum class Refusal : std::uint8_t { none, version, job_key, no_endpoint, link, no_key };

/// Every wire version keeps this length and the fields up to `newest_version`, so that any two can
/// refuse each other. A hello, a challenge and a refusal are no more than this, so no answer to a
/// stranger is larger than its question. A join and a welcome go on with a Noise message.
struct Greeting {
    static constexpr std::uint16_t weft_magic = 0x6657; // "Wf"

    PacketType type;
    Refusal refusal = Refusal::none;
    std::uint16_t magic = weft_magic;
    std::uint32_t checksum = 0; ///< CRC-32C, so that damage does not pass for a wrong key.
    ConnectionId receiver{};    ///< 0 in a hello or a join.
    ConnectionId sender{};
    WorkerId worker{}; ///< The sender's.
    std::uint16_t oldest_version = network_version;
    std::uint16_t newest_version = network_version;
    std::uint32_t reserved = 0;
    std::uint64_t asked_ip = 0; ///< In a challenge: fold() of the address that the request came to.
    std::uint16_t port = 0;     ///< The sender's UDP port, as it is before any NAT.
    EndpointIndex from{};
    EndpointIndex to{};
    std::uint16_t zero = 0;
    Tag cookie{};
    Tag mac{}; ///< Of the whole datagram, with this and the checksum as zero.
};
static_assert(Field<Greeting> && sizeof(Greeting) == 88);

/// The two halves of the address, XORed.
inline std::uint64_t fold(const Ip &ip)
{
    const auto halves = std::bit_cast<std::array<std::uint64_t, 2>>(ip);
    return halves[0] ^ halves[1];
}

/// Where a worker listens.
struct IpList {
    static constexpr std::size_t capacity = 16;

    std::uint16_t count = 0;
    std::uint16_t same_interface = 0; ///< Bit n: address n is on the interface of the one before.
    std::array<Ip, capacity> ips{};

    bool is_valid() const { return count <= capacity; }
    std::span<const Ip> all() const { return std::span(ips).first(count); }
};
static_assert(Field<IpList> && sizeof(IpList) == 260);

/// Shows that a path leads to the peer and back, and times it.
struct PathCheck {
    // An echo repeats these.
    std::uint64_t sent_at = 0;    ///< By the asker's own clock.
    std::uint32_t ip_version = 0; ///< Counts the changes of the IpList that follows; 0 for none.
    std::uint8_t flow = 0;        ///< Which of the asker's source ports it left from.
    std::uint8_t move = 0; ///< Not 0 if it went to a new address of the peer's. Each has another.

    // These describe the sender's end of the path, as the fields of an Offer do.
    std::uint8_t single_datagrams = 0;
    std::uint8_t zero = 0;
    std::uint32_t max_datagram = 0;
    std::uint32_t queue_depth = 0;
    Tag reset_token{};
};
static_assert(Field<PathCheck> && sizeof(PathCheck) == 40);

/// A connection has at most this many paths, numbered from 0.
inline constexpr std::size_t max_paths = 16;

/// The payload of a Noise message: what a side says about itself.
struct Offer {
    enum Feature : std::uint32_t {
        checksums = 1,  ///< Packets that are not encrypted need a CRC-32C.
        negotiates = 2, ///< If both do, the connection begins with the notices of rdma.hpp.
        insists = 4,    ///< It takes no peer that does not.
        /// Send to it with neither segmentation offload nor UDP checksums. Comes with `checksums`.
        single_datagrams = 8,
        unencrypted = 16,   ///< It counts only if both sides ask for it.
        takes_streams = 32, ///< It listens for TCP too.
        only_streams = 64,  ///< It has no UDP port.
        sees_nat = 128,     ///< In a welcome: the join came from an address that it did not list.
    };

    ConnectionId connection{};
    WorkerId worker{};
    Tag reset_token{};          ///< What a reset from its address has to hold.
    std::uint32_t features = 0; ///< Unknown bits are ignored.
    std::uint32_t first_sequence = 0;
    std::uint16_t max_datagram = 0;
    std::uint16_t queue_depth = 0; ///< How many datagrams its port can hold.
    IpList ips = {};               ///< It sends this message from the first.
};
static_assert(Field<Offer> && sizeof(Offer) == 304);

/// A datagram endpoint's packet, which belongs to no connection. One encrypted frame follows,
/// or nothing if it only tells its sender's ticket.
struct DatagramHeader {
    /// With the job key, it gives the key.
    struct Session {
        std::uint32_t began = 0;  ///< In seconds since 1970.
        std::uint32_t ticket = 0; ///< Random, and never 0. Datagrams to its sender may show it.
        std::uint32_t random = 0;

        auto operator<=>(const Session &) const = default;
    };

    PacketType type = PacketType::datagram;
    std::uint8_t version = network_version;
    std::uint16_t magic = Greeting::weft_magic;
    std::uint32_t number = 0; ///< Within the session, from 1.
    Session session{};
    std::uint32_t age_ms = 0;      ///< Of the session, when this was sent.
    std::uint32_t destination = 0; ///< The CRC-32C of the IP address and the port that it goes to.
    std::uint32_t ticket = 0;      ///< Of the receiver's session, or 0.
    EndpointIndex from{};
    EndpointIndex to{};
    Tag tag{}; ///< The fields before it are its associated data.
};
static_assert(Field<DatagramHeader> && sizeof(DatagramHeader) == 52);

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
    if (!reader.ok() || header.type < PacketType::data || header.type > PacketType::echo)
        return std::nullopt;
    return header;
}

std::optional<Greeting> decode_greeting(Bytes datagram);

/// The CRC-32C of the parts, one after another.
std::uint32_t crc32c(std::initializer_list<Bytes> parts);
/// What Greeting::checksum has to be, for a datagram that decodes.
std::uint32_t greeting_checksum(Bytes datagram);

template <Field T>
Bytes bytes_of(const T &value)
{
    return std::as_bytes(std::span(&value, 1));
}

/// The fields side by side.
template <Field... T>
auto pack(const T &...fields)
{
    std::array<std::byte, (sizeof fields + ...)> bytes;
    Writer(bytes.data()).put(fields...);
    return bytes;
}

/// Compares sequence numbers across their wrap.
constexpr bool precedes(std::uint32_t earlier, std::uint32_t later)
{
    return static_cast<std::int32_t>(earlier - later) < 0;
}

/// The packet number that is nearest to `near`, of those whose low half is `low`.
constexpr std::uint64_t expand(std::uint32_t low, std::uint64_t near)
{
    const std::int64_t step = static_cast<std::int32_t>(low - static_cast<std::uint32_t>(near));
    return step < -static_cast<std::int64_t>(near) ? low : near + static_cast<std::uint64_t>(step);
}

} // namespace weft::wire
