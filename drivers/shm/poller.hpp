// SPDX-License-Identifier: BSD-3-Clause
// Reads the rings that are in use. One that has been quiet is parked, and costs nothing until its
// writer rings the doorbell.
#pragma once

#include "link/link.hpp"
#include "runtime/list.hpp"
#include "shm/ring_channel.hpp"

#include <array>

namespace weft::shm {

struct PolledRing : ListNode<PolledRing> {
    RingChannel *channel = nullptr;
    unsigned doorbell_bit = 0;
    unsigned quiet_ticks = 0;
    unsigned ticks_since_parking = 0; ///< Since its writer was told to ring the doorbell.
    std::uint64_t position_at_tick = 0;
};

class Poller {
public:
    explicit Poller(Doorbell &doorbell) : doorbell_(doorbell) {}

    /// Starts to poll it, or polls it again if it was parked.
    void activate(PolledRing &ring);
    static void remove(PolledRing &ring) { Rings::exclude(ring); }

    std::size_t receive(std::span<link::Packet> burst)
    {
        if (doorbell_.rung.load(std::memory_order_relaxed) != 0) [[unlikely]]
            return visit_rings(burst);
        for (const PolledRing &ring : active_)
            if (ring.channel->needs_visit())
                return visit_rings(burst);
        return 0;
    }

    /// Parks quiet rings, and calls `suspect` for each that is damaged or was closed by its writer.
    void tick(Instant now, auto &&suspect)
    {
        update_heartbeat();
        sweep(now);
        for (PolledRing &ring : active_)
            if (!review(ring))
                suspect(*ring.channel);
    }

    /// Has every writer wake us, until the next poll.
    link::WakeDeadlines arm(Instant now);

private:
    using Rings = List<PolledRing, PolledRing>;

    std::size_t visit_rings(std::span<link::Packet> burst);
    void answer_doorbell();
    void update_heartbeat();
    void sweep(Instant now);
    bool review(PolledRing &ring);

    Doorbell &doorbell_;
    Rings active_;
    std::array<Rings, doorbell_bits> parked_;
    unsigned next_swept_ = 0;
    Instant swept_at_{};
    std::uint32_t sleep_epoch_ = 0;
    std::uint32_t heartbeat_ = 0;
};

} // namespace weft::shm
