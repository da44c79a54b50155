// SPDX-License-Identifier: BSD-3-Clause
#include "shm/poller.hpp"

#include <bit>

namespace weft::shm {
namespace {

/// After this many quiet ticks the writer is told to ring. A ring is polled for one tick more,
/// which covers a packet that was published as the writer was being told.
constexpr unsigned ticks_before_parking = 4;

bool is_suspect(Channel &channel)
{
    channel.reader.audit();
    return channel.is_damaged() ||
           channel.reader.control().closed.load(std::memory_order_acquire) != 0;
}

} // namespace

void Poller::activate(Polled &ring)
{
    Rings::exclude(ring);
    active_.push_back(ring);
    ring.quiet_ticks = 0;
    ring.channel->reader.control().parked.store(0, std::memory_order_relaxed);
}

void Poller::answer_doorbell()
{
    // Pairs with the release in Channel::seal().
    std::uint64_t rung = doorbell_.exchange(0, std::memory_order_acquire);
    for (; rung != 0; rung &= rung - 1)
        for (Polled &ring : parked_[static_cast<std::size_t>(std::countr_zero(rung))])
            if (ring.channel->reader.has_packet())
                activate(ring);
}

/// Every peer can write to the doorbell, so it is only a hint: each group is looked at in turn.
void Poller::sweep()
{
    next_swept_ = (next_swept_ + 1) % doorbell_bits;
    for (Polled &ring : parked_[next_swept_])
        if (ring.channel->reader.has_packet() || is_suspect(*ring.channel))
            activate(ring);
}

bool Poller::review(Polled &ring)
{
    RingReader &reader = ring.channel->reader;
    if (is_suspect(*ring.channel))
        return false;
    std::atomic<std::uint32_t> &parked = reader.control().parked;
    if (std::exchange(ring.position_at_tick, reader.position()) != reader.position() ||
        reader.has_packet()) {
        if (std::exchange(ring.quiet_ticks, 0) >= ticks_before_parking)
            parked.store(0, std::memory_order_relaxed);
    } else if (reader.control().can_ring.load(std::memory_order_relaxed) == 0) {
        return true;
    } else if (++ring.quiet_ticks == ticks_before_parking) {
        parked.store(1, std::memory_order_seq_cst);
    } else if (ring.quiet_ticks > ticks_before_parking) {
        Rings::remove(ring);
        parked_[ring.doorbell_bit].push_back(ring);
    }
    return true;
}

} // namespace weft::shm
