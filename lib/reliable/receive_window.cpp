// SPDX-License-Identifier: BSD-3-Clause
#include "reliable/receive_window.hpp"

#include <algorithm>

namespace weft::reliable {
namespace {

constexpr std::size_t max_payload = max_datagram - sizeof(wire::PacketHeader);

bool is_valid_piece(const wire::PacketHeader &header, Bytes payload)
{
    const std::size_t last = header.pieces - 1U;
    if (header.piece > last || last * wire::piece_size >= max_payload)
        return false;
    if (header.piece < last)
        return payload.size() == wire::piece_size;
    return payload.size() <= std::min(wire::piece_size, max_payload - last * wire::piece_size);
}

// The buffer has room for max_payload.
void add_piece(Buffer &packet, const wire::PacketHeader &header, Bytes payload)
{
    const std::size_t offset = header.piece * wire::piece_size;
    copy_bytes(packet.data() + offset, payload.data(), payload.size());
    packet.length = std::max(packet.length, static_cast<std::uint16_t>(offset + payload.size()));
    packet.missing_pieces &= ~(1U << header.piece);
}

} // namespace

ReceiveWindow::Verdict ReceiveWindow::accept_unusual(const wire::PacketHeader &header,
                                                     Bytes payload)
{
    if (header.pieces != 0 && !is_valid_piece(header, payload))
        return Verdict::malformed;
    if (header.number - next_ >= wire::sequence_window)
        return next_ - header.number <= wire::sequence_window ? Verdict::duplicate : Verdict::stale;

    const Verdict verdict = hold(header, payload);
    for (Buffer &packet : held_) {
        if (packet.sequence != next_ || packet.missing_pieces != 0)
            break;
        held_.remove(packet);
        inbox_.add(channel_, packet);
        ++next_;
    }
    return verdict;
}

ReceiveWindow::Verdict ReceiveWindow::hold(const wire::PacketHeader &header, Bytes payload)
{
    // A new packet belongs near the back, and a repeated one most often at the front.
    Buffer *before = header.number == next_ ? held_.front() : held_.back();
    while (before && wire::precedes(header.number, before->sequence))
        before = held_.before(*before);

    Buffer *packet = before;
    if (!packet || packet->sequence != header.number) {
        if (header.number != next_ && buffers_.over_budget())
            return Verdict::no_buffer;
        packet = buffers_.take(header.pieces == 0 ? payload.size() : max_payload);
        if (!packet)
            return Verdict::no_buffer;
        packet->sequence = header.number;
        packet->missing_pieces = (1U << header.pieces) - 1;
        insert_before(before ? held_.after(*before) : held_.front(), *packet);
    } else if (packet->missing_pieces == 0) {
        return Verdict::duplicate;
    }

    if (header.pieces != 0) {
        add_piece(*packet, header, payload);
    } else {
        packet->assign(payload);
        packet->missing_pieces = 0;
    }
    return Verdict::out_of_order;
}

void ReceiveWindow::insert_before(ListNode<BySequence> *later, ListNode<BySequence> &packet)
{
    if (!later)
        return held_.push_back(packet);
    packet = {later->prev, later};
    later->prev->next = &packet;
    later->prev = &packet;
}

void ReceiveWindow::describe_held(wire::PacketHeader &header) const
{
    for (const Buffer *packet = held_.front(); packet; packet = held_.after(*packet)) {
        const std::uint32_t index = packet->sequence - next_;
        if (index >= wire::Receipt::bits) {
            header.flags |= wire::PacketHeader::bitmap_cut;
            return;
        }
        if (packet->missing_pieces == 0)
            header.receipt.bitmap |= 1U << index;
    }
}

std::size_t ReceiveWindow::continue_bitmap(MoreBitmap &more) const
{
    more.fill({});
    std::size_t length = 0;
    for (const Buffer *packet = held_.front(); packet; packet = held_.after(*packet)) {
        const std::uint32_t index = packet->sequence - next_;
        if (index < wire::Receipt::bits || packet->missing_pieces != 0)
            continue;
        length = (index - wire::Receipt::bits) / 8 + 1;
        more[length - 1] |= std::byte{1} << index % 8;
    }
    return length;
}

} // namespace weft::reliable
