// SPDX-License-Identifier: BSD-3-Clause
#include "shm/poller.hpp"

#include <bit>

namespace weft::shm {
namespace {

/// After this many quiet ticks the writer is told to ring.
constexpr unsigned ticks_before_parking = 4;
/// The ring is then polled for a whole tick more, which covers a packet that was published as the
/// writer was being told.
constexpr unsigned ticks_of_grace = 2;

std::atomic<std::uint32_t> &parked(PolledRing &ring)
{
    return ring.channel->reader.control().parked;
}
bool is_parking(PolledRing &ring) { return parked(ring).load(std::memory_order_relaxed) != 0; }

void request_doorbell(PolledRing &ring)
{
    ring.ticks_since_parking = 0;
    parked(ring).store(1, std::memory_order_seq_cst);
}

void note_use(PolledRing &ring)
{
    ring.quiet_ticks = 0;
    if (is_parking(ring))
        parked(ring).store(0, std::memory_order_relaxed);
}

bool is_closed_or_damaged(RingChannel &channel)
{
    channel.reader.check_consistency();
    return channel.is_damaged() ||
           channel.reader.control().closed.load(std::memory_order_acquire) != 0;
}

} // namespace

void Poller::activate(PolledRing &ring)
{
    Rings::exclude(ring);
    active_.push_back(ring);
    note_use(ring);
}

[[gnu::noinline]] std::size_t Poller::visit_rings(std::span<link::Packet> burst)
{
    if (doorbell_.rung.load(std::memory_order_relaxed) != 0) [[unlikely]]
        answer_doorbell();
    link::Packet *next = burst.data();
    const link::Packet *const end = std::to_address(burst.end());
    for (PolledRing &ring : active_) {
        next = ring.channel->receive(next, end);
        if (next == end) [[unlikely]] {
            // The rings behind this one go first next time.
            while (active_.back() != &ring)
                active_.push_back(*active_.pop_front());
            break;
        }
    }
    return static_cast<std::size_t>(next - burst.data());
}

[[gnu::noinline]] void Poller::answer_doorbell()
{
    // Pairs with the release in RingChannel::ring_doorbell().
    std::uint64_t rung = doorbell_.rung.exchange(0, std::memory_order_acquire);
    update_heartbeat();
    for (PolledRing &ring : active_)
        if (ring.channel->reader.has_packet())
            note_use(ring);
    for (; rung != 0; rung &= rung - 1)
        for (PolledRing &ring : parked_[static_cast<std::size_t>(std::countr_zero(rung))])
            if (ring.channel->reader.has_packet())
                activate(ring);
}

void Poller::update_heartbeat()
{
    doorbell_.sleep_epoch.store(0, std::memory_order_relaxed);
    doorbell_.heartbeat.store(++heartbeat_, std::memory_order_relaxed);
}

link::WakeDeadlines Poller::arm(Instant now)
{
    link::WakeDeadlines rest;
    for (PolledRing &ring : active_) {
        if (!is_parking(ring))
            request_doorbell(ring);
        if (ring.ticks_since_parking < ticks_of_grace)
            rest.tick_by = now;
    }
    sleep_epoch_ = std::max(sleep_epoch_ + 1, 1U);
    doorbell_.sleep_epoch.store(sleep_epoch_, std::memory_order_relaxed);
    // Pairs with the fence in RingChannel::wake_peer().
    std::atomic_thread_fence(std::memory_order_seq_cst);

    if (doorbell_.rung.load(std::memory_order_relaxed) != 0)
        rest.poll_by = now;
    // Room that is due to a writer is given back by a poll.
    for (PolledRing &ring : active_)
        if (ring.channel->reader.has_packet() || ring.channel->reader.should_release())
            rest.poll_by = now;
    return rest;
}

/// Every peer can write to the doorbell, so it is only a hint: each group is looked at in turn,
/// one a millisecond.
void Poller::sweep(Instant now)
{
    const auto elapsed = (now - std::exchange(swept_at_, now)) / std::chrono::milliseconds(1);
    for (auto left = std::min<Duration::rep>(elapsed, doorbell_bits); left > 0; --left) {
        next_swept_ = (next_swept_ + 1) % doorbell_bits;
        for (PolledRing &ring : parked_[next_swept_])
            if (ring.channel->reader.has_packet() || is_closed_or_damaged(*ring.channel))
                activate(ring);
    }
}

bool Poller::review(PolledRing &ring)
{
    RingReader &reader = ring.channel->reader;
    ring.channel->on_tick();
    if (is_closed_or_damaged(*ring.channel))
        return false;
    const bool can_ring = reader.control().can_ring.load(std::memory_order_acquire) != 0;
    if (std::exchange(ring.position_at_tick, reader.position()) != reader.position() ||
        reader.has_packet()) {
        note_use(ring);
    } else if (!is_parking(ring)) {
        if (can_ring && ++ring.quiet_ticks >= ticks_before_parking)
            request_doorbell(ring);
    } else if (++ring.ticks_since_parking >= ticks_of_grace && can_ring) {
        reader.release(); // So that the writer may free the ring's pages.
        Rings::remove(ring);
        parked_[ring.doorbell_bit].push_back(ring);
    }
    return true;
}

} // namespace weft::shm
