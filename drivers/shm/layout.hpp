// SPDX-License-Identifier: BSD-3-Clause
// What two processes share. Each side makes one outbox for each connection: a control page, the
// relay's pieces, and the ring that it writes. The other side may have written anything in it.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

namespace weft::shm {

/// Processors fetch lines in pairs, so this is what keeps two writers apart.
inline constexpr std::size_t false_sharing_distance = 128;

/// A record is a 4-byte header and a packet, padded to whole cache lines.
inline constexpr std::size_t record_header = 4;
inline constexpr std::size_t max_record = (std::size_t{8} << 10) + 64;
inline constexpr std::size_t max_packet = max_record - record_header;

inline constexpr std::size_t min_ring = std::size_t{32} << 10;
inline constexpr std::size_t max_ring = std::size_t{64} << 20;

/// The units in [front, back) are unclaimed.
struct Claims {
    std::uint32_t generation;
    std::uint16_t front;
    std::uint16_t back;
};

/// The grant for one read into a buffer of the outbox's owner; see copy.hpp.
struct alignas(false_sharing_distance) CopySlot {
    std::atomic<std::uint64_t> claims; ///< Both sides, by compare-and-swap.
    /// The helping sender: how many units it has finished.
    std::atomic<std::uint32_t> sender_units_done;
    std::atomic<std::uint32_t> sender_failed; ///< The helping sender: one of them failed.
    std::atomic<std::uint32_t> relayed;       ///< The owner: the generation, while it takes pieces.
};

inline constexpr std::size_t copy_slots = 4;

/// For relay.hpp.
inline constexpr std::size_t relay_pieces = 8;
using Piece = std::array<std::byte, std::size_t{64} << 10>;

struct alignas(false_sharing_distance) PieceLabel {
    std::atomic<std::uint64_t> serial; ///< How many pieces have been filled, with this one.
    std::atomic<std::uint32_t> slot;
    std::atomic<std::uint32_t> generation;
};

struct RelayControl {
    /// The reader's count of pieces.
    alignas(false_sharing_distance) std::atomic<std::uint64_t> emptied;
    std::array<PieceLabel, relay_pieces> labels;
};

struct Control {
    /// The writer's position. Read only now and then, to tell a damaged ring from an empty one.
    alignas(false_sharing_distance) std::atomic<std::uint64_t> produced;
    /// The reader's position. It is updated only every quarter of the ring.
    alignas(false_sharing_distance) std::atomic<std::uint64_t> consumed;
    /// The reader has stopped polling this ring: ring its doorbell.
    alignas(false_sharing_distance) std::atomic<std::uint32_t> parked;
    /// The writer has the reader's doorbell, so the reader may park.
    std::atomic<std::uint32_t> can_ring;
    /// A random name for this outbox, and that of the one which its owner reads.
    std::uint64_t name;
    std::atomic<std::uint64_t> partner;
    /// The owner has taken the other side for dead.
    std::atomic<std::uint32_t> timed_out_peer;
    /// The owner has ended the connection: what is read from its buffers from now on is void.
    std::atomic<std::uint32_t> closed;
    std::array<CopySlot, copy_slots> slots;
    /// For link::PeerRegions: the other side may access the owner's regions.
    alignas(false_sharing_distance) std::atomic<std::uint32_t> access_allowed;
    /// For link::PeerRegions: the other side's region that the owner is accessing.
    alignas(false_sharing_distance) std::atomic<std::uint64_t> our_hazard;
    RelayControl relay;
};

/// The ring follows it.
struct Outbox {
    Control control;
    alignas(4096) std::array<Piece, relay_pieces> pieces;
};

inline constexpr std::size_t ring_offset = sizeof(Outbox);
static_assert(sizeof(Control) <= 4096 && std::atomic<std::uint64_t>::is_always_lock_free);

/// The last record of a lap runs on past the ring's end, so that no packet is in two pieces.
constexpr std::size_t outbox_size(std::size_t ring) { return ring_offset + ring + max_record; }

/// One for each link, mapped by all its peers.
struct Doorbell {
    /// Each bit stands for a group of parked rings.
    alignas(false_sharing_distance) std::atomic<std::uint64_t> rung;
    /// While the owner sleeps, a number that no recent sleep had: wake it through the socket.
    std::atomic<std::uint32_t> sleep_epoch;
    /// The owner changes it at each tick, and when the doorbell was rung.
    alignas(false_sharing_distance) std::atomic<std::uint32_t> heartbeat;
};

inline constexpr unsigned doorbell_bits = 64;

} // namespace weft::shm
