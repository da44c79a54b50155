// SPDX-License-Identifier: BSD-3-Clause
#include "net/path/loss_recovery.hpp"

#include "net/crypto/replay_window.hpp"

namespace weft::net {
namespace {

// On a path that has not been seen to reorder, this many later packets prove a loss at once.
constexpr std::uint64_t overtaken_by = 3;
// Each false loss adds a quarter of a round trip to the wait, which this many true ones take off.
constexpr unsigned reordering_step = 16;
constexpr unsigned most_reordering = 8 * reordering_step;
constexpr std::uint8_t losses_to_doubt_mtu = 2;

bool has_arrived(const Receipt &receipt, std::uint64_t number)
{
    return ReplayWindow<wire::ack_bits>::covers(receipt.largest, number) &&
           (receipt.bitmap[number % wire::ack_bits / 8] >> number % 8 & std::byte{1}) !=
               std::byte{};
}

} // namespace

void LossRecovery::on_sent(Buffer &packet, std::uint64_t number, Instant now)
{
    queue_.on_sent(packet);
    packet.is_repeat = std::exchange(packet.number, number) != 0;
    packet.sent_at = now;
    in_flight_.push_back(packet);
    in_flight_count_ += std::exchange(packet.in_flight, true) ? 0U : 1U;
}

bool LossRecovery::on_receipt(const Receipt &receipt, Instant now)
{
    if (receipt.largest < largest_acked_ || receipt.position < queue_.acked())
        return false; // A later one has overtaken it.
    const bool has_advanced = std::exchange(largest_acked_, receipt.largest) != receipt.largest;
    if ((receipt.flags & wire::PacketHeader::overflowed) != 0) [[unlikely]]
        overflow_before_ = receipt.largest;
    if ((receipt.flags & wire::PacketHeader::has_gap) == 0 || !receipt.bitmap.empty())
        accounted_ = receipt.largest;
    const bool had_in_flight = in_flight_count_ != 0;

    newly_acked_ = 0;
    newest_acked_sent_at_ = Instant::min();
    queue_.acknowledge_up_to(receipt.position,
                             [&](const Buffer &packet) { on_acked(packet, receipt.largest); });
    if (!receipt.bitmap.empty()) [[unlikely]] {
        for (Buffer &packet : in_flight_) {
            if (packet.number > receipt.largest)
                break;
            // The number of a cut packet is that of one piece.
            if (!packet.is_cut && has_arrived(receipt, packet.number)) {
                on_acked(packet, receipt.largest);
                queue_.free(packet);
            }
        }
    }
    if (newest_acked_sent_at_ != Instant::min())
        add_round_trip(now - newest_acked_sent_at_);

    // The count only rises, but a receipt with no other news may be an older one.
    if (const auto more = static_cast<std::int16_t>(receipt.marks - marks); more > 0) [[unlikely]] {
        marks += static_cast<std::uint64_t>(more);
        congestion.on_marked(receipt.largest, next_number_, now);
    }
    if (newly_acked_ != 0)
        congestion.on_acked(newly_acked_, receipt.largest, next_number_, now);
    return newly_acked_ != 0 || (had_in_flight && (has_advanced || !receipt.bitmap.empty()));
}

void LossRecovery::on_acked(const Buffer &packet, std::uint64_t largest)
{
    ++newly_acked_;
    in_flight_count_ -= packet.in_flight ? 1 : 0;
    // Of a packet that went more than once, an earlier copy may be the one that arrived.
    if (packet.in_flight &&
        (packet.number == largest || (packet.number < largest && !packet.is_repeat)))
        newest_acked_sent_at_ = std::max(newest_acked_sent_at_, packet.sent_at);
    if (packet.losses == 0) [[likely]]
        return;
    if (!packet.in_flight || packet.number > largest) {
        reordering_ = std::min(reordering_ + reordering_step, most_reordering);
        congestion.on_found();
    } else if (reordering_ > 0) {
        --reordering_;
    }
}

Instant LossRecovery::detect_losses(Instant now)
{
    for (Buffer &packet : in_flight_) {
        if (packet.number >= accounted_)
            break;
        const Duration wait = round_trip.smoothed() / 4 * (1 + reordering_ / reordering_step);
        const Instant due = packet.sent_at + round_trip.recent() + wait;
        if (now < due && (reordering_ > 0 || accounted_ - packet.number < overtaken_by))
            return due;
        on_lost(packet, now);
    }
    return Instant::max();
}

void LossRecovery::on_lost(Buffer &packet, Instant now)
{
    packet.in_flight = false;
    --in_flight_count_;
    ++lost;
    in_flight_.remove(packet);
    queue_.on_lost(packet);
    congestion.on_lost({packet.number, packet.sent_at, packet.number < overflow_before_},
                       next_number_, now);
    packet.losses = std::min<std::uint8_t>(packet.losses + 1, losses_to_doubt_mtu);
    doubts_mtu_ |= packet.losses == losses_to_doubt_mtu && packet.payload_size() > wire::piece_size;
}

} // namespace weft::net
