// SPDX-License-Identifier: BSD-3-Clause
// Reads the rings that are in use. One that has been quiet is parked, and costs nothing until its
// writer rings the doorbell.
#pragma once

#include "link/link.hpp"
#include "runtime/list.hpp"
#include "shm/ring_channel.hpp"

#include <array>

namespace weft::shm {

struct Polled : ListNode<Polled> {
    RingChannel *channel = nullptr;
    unsigned doorbell_bit = 0;
    unsigned quiet_ticks = 0;
    unsigned ticks_since_told = 0; ///< To ring the doorbell.
    std::uint64_t position_at_tick = 0;
};

class Poller {
public:
    explicit Poller(Doorbell &doorbell) : doorbell_(doorbell) {}

    /// Starts to poll it, or polls it again if it was parked.
    void activate(Polled &ring);
    static void remove(Polled &ring) { Rings::exclude(ring); }

    std::size_t receive(std::span<link::Packet> burst)
    {
        if (doorbell_.rung.load(std::memory_order_relaxed) != 0) [[unlikely]]
            answer_doorbell();
        std::size_t count = 0;
        for (Polled &ring : active_) {
            RingReader &reader = ring.channel->reader;
            if (reader.is_due()) [[unlikely]]
                ring.channel->release_packets();
            for (Bytes packet = ring.channel->first_packet(); !packet.empty();
                 packet = reader.next()) {
                burst[count++] = {ring.channel, packet};
                if (count == burst.size()) {
                    // The rings behind this one go first next time.
                    while (active_.back() != &ring)
                        active_.push_back(*active_.pop_front());
                    return count;
                }
                if (reader.is_due())
                    break;
            }
        }
        if (count == 0)
            for (Polled &ring : active_)
                ring.channel->on_idle();
        return count;
    }

    /// Parks quiet rings, and calls `suspect` for each that is damaged or was closed by its writer.
    void tick(Instant now, auto &&suspect)
    {
        show_awake();
        sweep(now);
        for (Polled &ring : active_)
            if (!review(ring))
                suspect(*ring.channel);
    }

    /// Has every writer wake us, until the next poll.
    link::SleepLimit arm(Instant now);

private:
    using Rings = List<Polled, Polled>;

    void answer_doorbell();
    void show_awake();
    void sweep(Instant now);
    bool review(Polled &ring);

    Doorbell &doorbell_;
    Rings active_;
    std::array<Rings, doorbell_bits> parked_;
    unsigned next_swept_ = 0;
    Instant swept_at_{};
    std::uint32_t naps_ = 0;
    std::uint32_t pulse_ = 0;
};

} // namespace weft::shm
