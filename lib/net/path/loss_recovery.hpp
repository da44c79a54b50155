// SPDX-License-Identifier: BSD-3-Clause
// What one path has in flight, and which of it is lost. A packet is lost once a later one has
// arrived and it has had time to follow (RACK, RFC 8985). No I/O.
#pragma once

#include "net/path/congestion.hpp"
#include "net/path/delay_model.hpp"
#include "net/path/flows.hpp"
#include "net/path/round_trip.hpp"
#include "net/send_queue.hpp"

namespace weft::net {

/// What a packet from the peer says of ours.
struct Receipt {
    std::uint64_t position; ///< In the send queue. All data before it has arrived.
    std::uint64_t largest;
    std::uint16_t marks;
    std::uint8_t flags; ///< Of its PacketHeader.
    Bytes bitmap;       ///< Empty, or of wire::ack_bits.
};

class LossRecovery {
public:
    explicit LossRecovery(SendQueue &queue) : queue_(queue) {}

    /// Each is given once, whether or not its packet then leaves: it is the nonce.
    std::uint64_t take_number() { return next_number_++; }
    std::uint64_t next_number() const { return next_number_; }
    /// The highest number that is known to have arrived.
    std::uint64_t largest_acked() const { return largest_acked_; }
    std::uint32_t in_flight() const { return in_flight_count_; }
    std::size_t room() const
    {
        return congestion.window() - std::min(congestion.window(), in_flight_count_);
    }
    /// The packet in flight that was sent last. Whichever copy of it arrives exposes all losses.
    Buffer *newest() const { return in_flight_.back(); }
    const Buffer *oldest() const { return in_flight_.front(); }

    void add_round_trip(Duration sample)
    {
        round_trip.add(sample);
        congestion.on_round_trip(sample);
    }
    void on_sent(Buffer &packet, std::uint64_t number, std::uint8_t flow, Instant now);
    /// Frees what has arrived, and returns whether the receipt held any news of what is in flight.
    bool on_receipt(const Receipt &receipt, Instant now);
    /// Marks what is lost by now. Returns when to look again, or Instant::max().
    Instant detect_losses(Instant now);
    /// Whether a packet has been lost so often that its length may be the cause. Asking resets it.
    bool take_doubt_of_mtu() { return std::exchange(doubts_mtu_, false); }
    /// Hands all that is in flight back to the queue, for any path to send. It counts as no loss.
    void give_back();
    /// The queue has freed every packet.
    void clear() { in_flight_count_ = 0; }

    RoundTrip round_trip;
    Congestion congestion;
    DelayModel delay;
    Flows flows;
    std::uint64_t lost = 0;
    std::uint64_t marks = 0;

private:
    /// An acknowledged packet that can time the round trip.
    struct Timed {
        std::uint64_t number = 0;
        Instant sent_at;
        std::uint16_t depth = 0;
    };

    void on_acked(const Buffer &packet, std::uint64_t largest, Instant now);
    /// A receipt on another path has come before this path's own.
    void on_acked_elsewhere(const Buffer &packet, Instant now);
    Instant lost_at(const Buffer &packet) const;
    void on_lost(Buffer &packet, Instant now);

    SendQueue &queue_;
    BufferQueue in_flight_; ///< By number.
    std::uint32_t in_flight_count_ = 0;
    std::uint32_t newly_acked_ = 0;
    std::uint64_t next_number_ = 1;
    std::uint64_t largest_acked_ = 0;
    std::uint64_t accounted_ = 0; ///< As largest_acked_, but from receipts that left nothing out.
    std::uint64_t overflow_before_ = 0; ///< Losses before this number were in the peer's own port.
    Timed newest_acked_;
    Timed acked_elsewhere_;
    unsigned reordering_ = 0; ///< Rises when a loss was mistaken, and falls when one was not.
    bool doubts_mtu_ = false;
};

} // namespace weft::net
