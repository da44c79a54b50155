// SPDX-License-Identifier: BSD-3-Clause
// A connection's data, from when it is written until it is acknowledged, whichever path carries it.
#pragma once

#include "net/buffers.hpp"

namespace weft::net {

class SendQueue {
public:
    SendQueue(Buffers &buffers, std::uint32_t first_sequence)
        : buffers_(buffers), acked_(first_sequence), next_fresh_(first_sequence),
          next_(first_sequence)
    {
    }
    ~SendQueue() { clear(); }

    // Positions are sequence numbers that do not wrap.
    std::uint64_t end() const { return next_; }
    std::uint64_t acked() const { return acked_; }
    bool empty() const { return acked_ == next_; }
    std::size_t never_sent() const { return next_ - next_fresh_; }
    /// Whether select() would give a packet.
    bool has_ready() const
    {
        return !lost_.empty() || (!fresh_.empty() && next_fresh_ - acked_ < wire::sequence_window);
    }
    /// The first that select() would give, if has_ready().
    const Buffer &front() const { return lost_.empty() ? *fresh_.front() : *lost_.front(); }
    bool borrows() const { return borrowed_ != 0; }

    void push(Buffer &packet)
    {
        packet.sequence = static_cast<std::uint32_t>(next_++);
        borrowed_ += packet.borrowed.empty() ? 0U : 1U;
        unacked_.push_back(packet);
        fresh_.push_back(packet);
    }

    /// Fills `batch` with what may be sent now, lost packets first, and returns how many.
    std::size_t select(std::span<Buffer *> batch);
    /// Takes a packet off its ByTime list, so that a path can list it as in flight.
    void on_sent(Buffer &packet)
    {
        next_fresh_ += packet.number == 0 ? 1 : 0;
        BufferQueue::remove(packet);
    }
    /// The packet is on no ByTime list.
    void on_lost(Buffer &packet) { lost_.push_back(packet); }

    /// The position of Control::next. Empty if that acknowledges what was never sent.
    std::optional<std::uint64_t> position_of(std::uint32_t next) const
    {
        if (wire::precedes(next, static_cast<std::uint32_t>(acked_)))
            return acked_;
        const std::uint64_t position = acked_ + (next - static_cast<std::uint32_t>(acked_));
        return position <= next_fresh_ ? std::optional(position) : std::nullopt;
    }
    /// Shows `on_acked` each packet before the position, and frees it.
    void acknowledge_up_to(std::uint64_t position, auto &&on_acked)
    {
        acked_ = position;
        for (Buffer &packet : unacked_) {
            if (!wire::precedes(packet.sequence, static_cast<std::uint32_t>(position)))
                break;
            on_acked(packet);
            free(packet);
        }
    }
    void free(Buffer &packet);

    /// Replaces borrowed bytes by copies. False if memory did not allow that for all of them.
    bool copy_borrowed();
    void clear();

private:
    Buffers &buffers_;
    List<Buffer, BySequence> unacked_; ///< Each is also fresh, lost, or in flight on a path.
    BufferQueue fresh_;
    BufferQueue lost_;
    std::uint64_t acked_; ///< All before it are.
    std::uint64_t next_fresh_;
    std::uint64_t next_;
    std::size_t borrowed_ = 0;
};

} // namespace weft::net
