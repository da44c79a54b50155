// SPDX-License-Identifier: BSD-3-Clause
// The packets that a connection has sealed and its peer has not acknowledged: which to send next,
// and which are lost. A packet is lost once a later one has arrived and it has had time to follow
// (RACK, RFC 8985). No I/O.
#pragma once

#include "reliable/buffers.hpp"
#include "reliable/congestion.hpp"
#include "reliable/round_trip.hpp"
#include "wire/packet.hpp"

namespace weft::reliable {

class SendWindow {
public:
    SendWindow(Buffers &buffers, std::uint32_t first_sequence);
    ~SendWindow() { clear(); }

    void limit_to(std::uint32_t packets) { congestion_.limit_to(packets); }
    void clear();
    void add_round_trip(Duration sample)
    {
        round_trip_.add(sample);
        congestion_.on_round_trip(sample);
    }

    /// Gives a sealed packet its sequence number.
    void push(Buffer &packet)
    {
        packet.sequence = next_sequence_++;
        fresh_.push_back(packet);
    }

    bool empty() const { return acked_ == next_sequence_; }
    std::uint32_t next_sequence() const { return next_sequence_; }
    bool is_acked(std::uint32_t sequence) const { return wire::precedes(sequence, acked_); }
    bool has_waiting() const { return !fresh_.empty() || !lost_.empty(); }
    std::uint32_t never_sent() const { return next_sequence_ - next_fresh_; }
    std::uint32_t in_flight() const { return in_flight_count_; }
    std::uint32_t window() const { return congestion_.window(); }
    const RoundTrip &round_trip() const { return round_trip_; }

    /// Nothing is sent before then.
    Instant resting_until() const { return resting_until_; }
    /// Whether a packet pushed now could leave at once.
    bool has_room() const { return in_flight_count_ < window() && !has_waiting(); }

    /// Whether only an acknowledgement can let more leave.
    bool is_closed() const
    {
        return in_flight_count_ >= window() ||
               (lost_.empty() && next_fresh_ - acked_ >= wire::sequence_window);
    }

    /// Fills `batch` with what may be sent now, lost packets first, and returns how many.
    std::size_t select(std::span<Buffer *> batch);
    /// The packet in flight that was sent last. Whichever copy of it arrives exposes all losses.
    Buffer *newest() const { return in_flight_.back(); }

    std::uint64_t next_serial() const { return serial_ + 1; }
    /// The packet has left under next_serial().
    void on_sent(Buffer &packet, Instant now);
    void on_probe_sent() { ++serial_; }

    /// False if it acknowledges what was never sent.
    bool is_plausible(const wire::Receipt &receipt) const
    {
        return !wire::precedes(next_fresh_, receipt.next);
    }

    /// Frees what has arrived, and returns whether the receipt held any news.
    bool on_receipt(const wire::PacketHeader &header, Bytes more_bitmap, Instant now);
    /// The serial of the last transmission that is known to have arrived.
    std::uint64_t arrived() const { return arrived_; }

    /// Marks what is lost by now. Returns when to look again, or Instant::max().
    Instant detect_losses(Instant now);
    /// Whether a packet has been lost so often that its length may be the cause. Asking resets it.
    bool take_suspicion() { return std::exchange(suspicious_, false); }

private:
    void on_acked(Buffer &packet, std::uint64_t echo, Instant now);
    void on_lost(Buffer &packet);

    Buffers &buffers_;
    List<Buffer, BySequence> unacked_; ///< Each is also in flight or lost.
    BufferQueue fresh_;
    BufferQueue in_flight_;
    BufferQueue lost_;
    std::uint32_t in_flight_count_ = 0;

    std::uint32_t acked_; ///< All before it are.
    std::uint32_t next_fresh_;
    std::uint32_t next_sequence_;

    std::uint64_t serial_ = 0;
    std::uint64_t arrived_ = 0;
    std::uint64_t accounted_ = 0; ///< As arrived_, but from receipts that left nothing out.
    std::uint64_t round_ends_after_ = 0;
    Instant resting_until_;

    unsigned reordering_ = 0; ///< Rises when a loss was mistaken, and falls when one was not.
    bool suspicious_ = false;
    RoundTrip round_trip_;
    Congestion congestion_;
};

} // namespace weft::reliable
