// SPDX-License-Identifier: BSD-3-Clause
#include "reliable/send_window.hpp"

namespace weft::reliable {
namespace {

// On a path that has not been seen to reorder, this many later packets prove a loss at once.
constexpr std::uint64_t overtaken_by = 3;
// Each mistake buys a quarter of a round trip of patience, which this many true losses use up.
constexpr unsigned reordering_step = 16;
constexpr unsigned most_reordering = 8 * reordering_step;
constexpr std::uint32_t suspicious_losses = 2;

bool has_bit(std::uint32_t index, std::uint32_t bitmap, Bytes more)
{
    if (index < wire::Receipt::bits)
        return (bitmap >> index & 1) != 0;
    index -= wire::Receipt::bits;
    return (more[index / 8] >> index % 8 & std::byte{1}) != std::byte{};
}

} // namespace

SendWindow::SendWindow(Buffers &buffers, std::uint32_t first_sequence)
    : buffers_(buffers), acked_(first_sequence), next_fresh_(first_sequence),
      next_sequence_(first_sequence)
{
}

void SendWindow::clear()
{
    while (unacked_.pop_front()) {
    }
    for (BufferQueue *queue : {&fresh_, &in_flight_, &lost_})
        buffers_.give_back(*queue);
    in_flight_count_ = 0;
}

std::size_t SendWindow::select(std::span<Buffer *> batch)
{
    std::size_t count = 0;
    for (BufferQueue *queue : {&lost_, &fresh_}) {
        for (Buffer &packet : *queue) {
            if (count == batch.size() || packet.sequence - acked_ >= wire::sequence_window)
                return count;
            if (in_flight_count_ + count >= window())
                return count;
            batch[count++] = &packet;
        }
    }
    return count;
}

void SendWindow::on_sent(Buffer &packet, Instant now)
{
    packet.last = {++serial_, now};
    if (packet.sequence == next_fresh_) {
        packet.first = packet.last;
        unacked_.push_back(packet);
        ++next_fresh_;
    }
    BufferQueue::remove(packet);
    in_flight_.push_back(packet);
    if (!std::exchange(packet.in_flight, true) && ++in_flight_count_ >= window())
        congestion_.on_window_full();
}

bool SendWindow::on_receipt(const wire::PacketHeader &header, Bytes more_bitmap, Instant now)
{
    const wire::Receipt &receipt = header.receipt;
    if (is_acked(receipt.next))
        return false; // It was overtaken by a later one.
    acked_ = receipt.next;

    const auto age = static_cast<std::uint16_t>(serial_ - receipt.echo);
    const std::uint64_t echo = age < serial_ ? serial_ - age : 0;
    const bool advanced = echo > arrived_;
    arrived_ = std::max(arrived_, echo);
    if (!(header.flags & wire::PacketHeader::bitmap_cut))
        accounted_ = std::max(accounted_, echo);

    const std::size_t bits = wire::Receipt::bits + 8 * more_bitmap.size();
    std::uint32_t acked = 0;
    for (Buffer &packet : unacked_) {
        if (!is_acked(packet.sequence)) {
            const std::uint32_t index = packet.sequence - acked_;
            if (index >= bits || (receipt.bitmap == 0 && more_bitmap.empty()))
                break;
            if (!has_bit(index, receipt.bitmap, more_bitmap))
                continue;
        }
        on_acked(packet, echo, now);
        ++acked;
    }
    congestion_.on_acked(acked);
    return advanced || acked > 0;
}

void SendWindow::on_acked(Buffer &packet, std::uint64_t echo, Instant now)
{
    // The echo tells which copy arrived, so a repeated packet gives a true sample too.
    if (echo == packet.last.serial || echo == packet.first.serial)
        add_round_trip(now - (echo == packet.last.serial ? packet.last : packet.first).at);
    if (packet.losses > 0) [[unlikely]] {
        if (!packet.in_flight || packet.last.serial > arrived_) {
            reordering_ = std::min(reordering_ + reordering_step, most_reordering);
            congestion_.on_found();
        } else if (reordering_ > 0) {
            --reordering_;
        }
    }
    in_flight_count_ -= packet.in_flight ? 1 : 0;
    BufferQueue::remove(packet);
    unacked_.remove(packet);
    buffers_.give_back(packet);
}

Instant SendWindow::detect_losses(Instant now)
{
    Instant look_again = Instant::max();
    for (Buffer &packet : in_flight_) {
        if (packet.last.serial >= accounted_)
            break;
        const Duration patience = round_trip_.smoothed() / 4 * (1 + reordering_ / reordering_step);
        const Instant due = packet.last.at + round_trip_.recent() + patience;
        if (now < due && (reordering_ > 0 || accounted_ - packet.last.serial < overtaken_by)) {
            look_again = due;
            break;
        }
        on_lost(packet);
    }
    if (accounted_ > round_ends_after_) {
        congestion_.end_round();
        round_ends_after_ = serial_;
        resting_until_ =
            now + std::chrono::duration_cast<Duration>(round_trip_.smoothed() * congestion_.rest());
    }
    return look_again;
}

void SendWindow::on_lost(Buffer &packet)
{
    packet.in_flight = false;
    --in_flight_count_;
    BufferQueue::remove(packet);
    lost_.push_back(packet);
    congestion_.on_lost();
    if (++packet.losses >= suspicious_losses && packet.length > min_datagram)
        suspicious_ = true;
}

} // namespace weft::reliable
