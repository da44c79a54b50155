// SPDX-License-Identifier: BSD-3-Clause
// Restores the order of one connection's data. No I/O.
#pragma once

#include "net/inbox.hpp"
#include "wire/packet.hpp"

namespace weft::net {

class ReceiveWindow {
public:
    enum class Verdict { in_order, out_of_order, duplicate, stale, malformed, no_buffer };

    ReceiveWindow(Buffers &buffers, Inbox &inbox, link::Channel &channel)
        : buffers_(buffers), inbox_(inbox), channel_(channel)
    {
    }
    ~ReceiveWindow() { clear(); }

    void start_at(std::uint32_t sequence) { next_ = sequence; }
    void clear()
    {
        last_held_ = nullptr;
        buffers_.give_back(held_);
    }

    std::uint32_t next() const { return next_; }
    bool has_gap() const { return !held_.empty(); }
    bool is_awaited(std::uint32_t sequence) const
    {
        return sequence - next_ < wire::sequence_window;
    }

    /// Passes the packet to the inbox, with any that waited for it; or else keeps a copy.
    Verdict accept(const wire::Control &control, Bytes payload)
    {
        if (control.value != next_ || control.pieces != 0 || !held_.empty()) [[unlikely]]
            return accept_unusual(control, payload);
        if (!inbox_.add(channel_, payload)) [[unlikely]]
            return Verdict::no_buffer;
        ++next_;
        return Verdict::in_order;
    }

private:
    Verdict accept_unusual(const wire::Control &control, Bytes payload);
    Verdict hold(const wire::Control &control, Bytes payload);
    /// The last held packet that is not after the sequence number, or null.
    Buffer *find_place(std::uint32_t sequence) const;

    Buffers &buffers_;
    Inbox &inbox_;
    link::Channel &channel_;
    std::uint32_t next_ = 0;
    List<Buffer, BySequence> held_;
    Buffer *last_held_ = nullptr;
};

} // namespace weft::net
