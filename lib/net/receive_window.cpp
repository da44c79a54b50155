// SPDX-License-Identifier: BSD-3-Clause
#include "net/receive_window.hpp"

#include <algorithm>

namespace weft::net {
namespace {

constexpr std::size_t max_payload =
    max_datagram - sizeof(wire::PacketHeader) - sizeof(wire::Control);

bool is_valid_piece(const wire::Control &control, Bytes payload)
{
    const std::size_t last = control.pieces - 1U;
    if (control.piece > last || last * wire::piece_size >= max_payload)
        return false;
    if (control.piece < last)
        return payload.size() == wire::piece_size;
    return payload.size() <= std::min(wire::piece_size, max_payload - last * wire::piece_size);
}

// The buffer has room for max_payload.
void add_piece(Buffer &packet, const wire::Control &control, Bytes payload)
{
    const std::size_t offset = control.piece * wire::piece_size;
    copy_bytes(packet.data() + offset, payload.data(), payload.size());
    packet.length = std::max(packet.length, static_cast<std::uint16_t>(offset + payload.size()));
    packet.missing_pieces &= ~(1U << control.piece);
}

} // namespace

ReceiveWindow::Verdict ReceiveWindow::accept_unusual(const wire::Control &control, Bytes payload)
{
    if (control.pieces != 0 && !is_valid_piece(control, payload))
        return Verdict::malformed;
    if (control.value - next_ >= wire::sequence_window)
        return next_ - control.value <= wire::sequence_window ? Verdict::duplicate : Verdict::stale;

    const Verdict verdict = hold(control, payload);
    for (Buffer &packet : held_) {
        if (packet.sequence != next_ || packet.missing_pieces != 0)
            break;
        held_.remove(packet);
        if (last_held_ == &packet)
            last_held_ = nullptr;
        inbox_.add(channel_, packet);
        ++next_;
    }
    return verdict;
}

// A new packet belongs near the back. Repeated ones come in order, each a little after the last.
Buffer *ReceiveWindow::find_place(std::uint32_t sequence) const
{
    const auto is_after = [&](const Buffer *packet) {
        return wire::precedes(sequence, packet->sequence);
    };
    const auto distance = [&](const Buffer *packet) {
        return std::abs(static_cast<std::int32_t>(sequence - packet->sequence));
    };
    Buffer *place = held_.back();
    for (Buffer *start : {held_.front(), last_held_})
        if (start && distance(start) < distance(place))
            place = start;
    while (place && is_after(place))
        place = held_.before(*place);
    while (place && held_.after(*place) && !is_after(held_.after(*place)))
        place = held_.after(*place);
    return place;
}

ReceiveWindow::Verdict ReceiveWindow::hold(const wire::Control &control, Bytes payload)
{
    Buffer *before = find_place(control.value);

    Buffer *packet = before;
    if (!packet || packet->sequence != control.value) {
        if (control.value != next_ && buffers_.over_budget())
            return Verdict::no_buffer;
        packet = buffers_.take(control.pieces == 0 ? payload.size() : max_payload);
        if (!packet)
            return Verdict::no_buffer;
        packet->sequence = control.value;
        packet->missing_pieces = (1U << control.pieces) - 1;
        held_.insert_after(before, *packet);
        last_held_ = packet;
    } else if (packet->missing_pieces == 0) {
        return Verdict::duplicate;
    }

    if (control.pieces != 0) {
        add_piece(*packet, control, payload);
    } else {
        packet->assign(payload);
        packet->missing_pieces = 0;
    }
    return Verdict::out_of_order;
}

} // namespace weft::net
