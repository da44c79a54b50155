// SPDX-License-Identifier: BSD-3-Clause
// Restores the order of one connection's packets, and says which have arrived. No I/O.
#pragma once

#include "reliable/inbox.hpp"
#include "wire/packet.hpp"

namespace weft::reliable {

class ReceiveWindow {
public:
    enum class Verdict { in_order, out_of_order, duplicate, stale, malformed, no_buffer };

    /// What an ack may add to the bitmap in its header.
    using MoreBitmap = std::array<std::byte, wire::sequence_window / 8>;

    ReceiveWindow(Buffers &buffers, Inbox &inbox, link::Channel &channel)
        : buffers_(buffers), inbox_(inbox), channel_(channel)
    {
    }
    ~ReceiveWindow() { clear(); }

    void start_at(std::uint32_t sequence) { next_ = sequence; }
    void clear() { buffers_.give_back(held_); }

    /// Passes the packet to the inbox, with any that waited for it; or else keeps a copy.
    Verdict accept(const wire::PacketHeader &header, Bytes payload)
    {
        if (header.number != next_ || header.pieces != 0 || !held_.empty()) [[unlikely]]
            return accept_unusual(header, payload);
        if (!inbox_.add(channel_, payload)) [[unlikely]]
            return Verdict::no_buffer;
        ++next_;
        return Verdict::in_order;
    }

    /// Writes into the header what has arrived, as far as its bitmap reaches.
    void describe(wire::PacketHeader &header) const
    {
        header.receipt.next = next_;
        if (!held_.empty()) [[unlikely]]
            describe_held(header);
    }

    /// Writes the rest of the bitmap, and returns its length.
    std::size_t continue_bitmap(MoreBitmap &more) const;

private:
    Verdict accept_unusual(const wire::PacketHeader &header, Bytes payload);
    Verdict hold(const wire::PacketHeader &header, Bytes payload);
    void insert_before(ListNode<BySequence> *later, ListNode<BySequence> &packet);
    void describe_held(wire::PacketHeader &header) const;

    Buffers &buffers_;
    Inbox &inbox_;
    link::Channel &channel_;
    std::uint32_t next_ = 0;
    List<Buffer, BySequence> held_;
};

} // namespace weft::reliable
