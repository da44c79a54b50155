// SPDX-License-Identifier: BSD-3-Clause
// Packets that are in order, on their way to the engine. Most go straight into its burst.
#pragma once

#include "link/link.hpp"
#include "net/buffers.hpp"

namespace weft::net {

class Inbox {
public:
    explicit Inbox(Buffers &buffers) : buffers_(buffers) {}

    /// Whether every packet so far went out in a burst.
    bool is_drained() const { return waiting_.empty(); }

    /// Takes back the last burst's buffers, and starts this one with the packets that waited.
    void begin(std::span<link::Packet> burst)
    {
        buffers_.give_back(lent_);
        burst_ = burst;
        filled_ = 0;
        while (!waiting_.empty() && room() > 0)
            lend(*waiting_.pop_front());
    }

    std::size_t filled() const { return filled_; }
    std::size_t room() const { return burst_.size() - filled_; }

    /// For bytes that last until the next burst. False if they had to wait and there is no memory.
    bool add(link::Channel &channel, Bytes payload)
    {
        if (room() > 0) [[likely]] {
            burst_[filled_++] = {&channel, payload};
            return true;
        }
        Buffer *copy = buffers_.take(payload.size());
        if (!copy)
            return false;
        copy->assign(payload);
        add(channel, *copy);
        return true;
    }

    void add(link::Channel &channel, Buffer &packet)
    {
        packet.channel = &channel;
        if (room() > 0)
            lend(packet);
        else
            waiting_.push_back(packet);
    }

    /// Drops the channel's waiting packets.
    void forget(const link::Channel &channel)
    {
        for (Buffer &packet : waiting_) {
            if (packet.channel == &channel) {
                BufferQueue::remove(packet);
                buffers_.give_back(packet);
            }
        }
    }

private:
    void lend(Buffer &packet)
    {
        burst_[filled_++] = {packet.channel, packet.bytes()};
        lent_.push_back(packet);
    }

    Buffers &buffers_;
    std::span<link::Packet> burst_;
    std::size_t filled_ = 0;
    BufferQueue waiting_; ///< Empty while the burst has room.
    BufferQueue lent_;
};

} // namespace weft::net
