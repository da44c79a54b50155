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

void LossRecovery::on_sent(Buffer &packet, std::uint64_t number, std::uint8_t flow, Instant now)
{
    queue_.on_sent(packet);
    packet.is_repeat = std::exchange(packet.number, number) != 0;
    packet.sent_at = now;
    in_flight_.push_back(packet);
    in_flight_count_ += std::exchange(packet.in_flight, true) ? 0U : 1U;
    packet.carrier = this;
    packet.flow = flow;
    packet.depth =
        static_cast<std::uint16_t>(std::min<std::uint32_t>(in_flight_count_, UINT16_MAX));
}

bool LossRecovery::on_receipt(const Receipt &receipt, Instant now)
{
    if (receipt.largest < largest_acked_)
        return false; // A later one has overtaken it.
    const bool has_advanced = std::exchange(largest_acked_, receipt.largest) != receipt.largest;
    if ((receipt.flags & wire::PacketHeader::overflowed) != 0) [[unlikely]]
        overflow_before_ = receipt.largest;
    if ((receipt.flags & wire::PacketHeader::has_gap) == 0 || !receipt.bitmap.empty())
        accounted_ = receipt.largest;
    const bool had_in_flight = in_flight_count_ != 0;

    newest_acked_ =
        has_advanced && acked_elsewhere_.number == receipt.largest ? acked_elsewhere_ : Timed{};
    queue_.acknowledge_up_to(receipt.position, [&](const Buffer &packet) {
        if (packet.carrier == this) [[likely]]
            on_acked(packet, receipt.largest, now);
        else if (packet.carrier)
            packet.carrier->on_acked_elsewhere(packet, now);
    });
    if (!receipt.bitmap.empty()) [[unlikely]] {
        for (Buffer &packet : in_flight_) {
            if (packet.number > receipt.largest)
                break;
            // The number of a cut packet is that of one piece.
            if (!packet.is_cut && has_arrived(receipt, packet.number)) {
                on_acked(packet, receipt.largest, now);
                queue_.free(packet);
            }
        }
    }
    if (newest_acked_.number != 0) {
        add_round_trip(now - newest_acked_.sent_at);
        delay.add(round_trip.latest() - congestion.model().base(), newest_acked_.depth, now);
    }

    // The count only rises, but a receipt with no other news may be an older one.
    if (const auto more = static_cast<std::int16_t>(receipt.marks - marks); more > 0) [[unlikely]] {
        marks += static_cast<std::uint64_t>(more);
        congestion.on_marked(receipt.largest, next_number_, now);
    }
    const std::uint32_t acked = std::exchange(newly_acked_, 0);
    if (acked != 0)
        congestion.on_acked(acked, receipt.largest, next_number_, now);
    return acked != 0 || (had_in_flight && (has_advanced || !receipt.bitmap.empty()));
}

void LossRecovery::on_acked(const Buffer &packet, std::uint64_t largest, Instant now)
{
    ++newly_acked_;
    in_flight_count_ -= packet.in_flight ? 1 : 0;
    // Of a packet that went more than once, an earlier copy may be the one that arrived.
    if (packet.in_flight &&
        (packet.number == largest || (packet.number < largest && !packet.is_repeat))) {
        flows.on_acked(packet.flow, packet.number, now);
        if (packet.number > newest_acked_.number)
            newest_acked_ = {packet.number, packet.sent_at, packet.depth};
    }
    if (packet.losses == 0) [[likely]]
        return;
    if (!packet.in_flight || packet.number > largest) {
        reordering_ = std::min(reordering_ + reordering_step, most_reordering);
        congestion.on_found();
    } else if (reordering_ > 0) {
        --reordering_;
    }
}

void LossRecovery::on_acked_elsewhere(const Buffer &packet, Instant now)
{
    ++newly_acked_;
    in_flight_count_ -= packet.in_flight ? 1 : 0;
    if (!packet.in_flight || packet.is_repeat)
        return;
    flows.on_acked(packet.flow, packet.number, now);
    acked_elsewhere_ = {packet.number, packet.sent_at, packet.depth};
}

// For a packet that a later one has overtaken.
Instant LossRecovery::lost_at(const Buffer &packet) const
{
    // Each flow may have a route and a queue of its own.
    const Flows::Flow &flow = flows[packet.flow];
    const std::uint64_t later = flows.is_spread() ? flow.newest_acked : accounted_;
    if (later <= packet.number)
        return std::max(packet.sent_at, flow.acked_at) + round_trip.recent() +
               round_trip.probe_timeout();
    if (reordering_ == 0 && later - packet.number >= overtaken_by)
        return packet.sent_at;
    return packet.sent_at + round_trip.recent() +
           round_trip.smoothed() / 4 * (1 + reordering_ / reordering_step);
}

Instant LossRecovery::detect_losses(Instant now)
{
    Instant next = Instant::max();
    for (Buffer &packet : in_flight_) {
        if (packet.number >= accounted_)
            break;
        if (const Instant due = lost_at(packet); due <= now)
            on_lost(packet, now);
        else if (next = std::min(next, due); !flows.is_spread())
            break;
    }
    return next;
}

void LossRecovery::give_back()
{
    while (Buffer *packet = in_flight_.pop_front()) {
        packet->in_flight = false;
        packet->carrier = nullptr;
        queue_.on_lost(*packet);
    }
    in_flight_count_ = 0;
}

void LossRecovery::on_lost(Buffer &packet, Instant now)
{
    packet.in_flight = false;
    --in_flight_count_;
    ++lost;
    flows.on_lost(packet.flow);
    in_flight_.remove(packet);
    queue_.on_lost(packet);
    congestion.on_lost({packet.number, packet.sent_at, packet.number < overflow_before_},
                       next_number_, now);
    packet.losses = std::min<std::uint8_t>(packet.losses + 1, losses_to_doubt_mtu);
    doubts_mtu_ |= packet.losses == losses_to_doubt_mtu && packet.payload_size() > wire::piece_size;
}

} // namespace weft::net
