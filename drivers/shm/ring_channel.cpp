// SPDX-License-Identifier: BSD-3-Clause
#include "shm/ring_channel.hpp"

#include "runtime/random.hpp"

namespace weft::shm {

RingChannel::RingChannel(Mapping outbox, const SharedPool &own_pool)
    : link::Channel(max_packet), writer_(outbox.bytes()), own_pool_(own_pool),
      outbox_(std::move(outbox))
{
    writer_.control().name = random_id();
    open(writer_.room().first(0));
}

void RingChannel::allow_sending(bool may_share_memory)
{
    may_send_ = true;
    may_share_memory_ = may_share_memory;
}

Copier &RingChannel::establish(Mapping inbox, Mapping doorbell, unsigned doorbell_bit,
                               std::optional<CopyMethod> method)
{
    inbox_ = std::move(inbox);
    reader = RingReader(inbox_.bytes());
    doorbell_page_ = std::move(doorbell);
    doorbell_ = reinterpret_cast<Doorbell *>(doorbell_page_.bytes().data());
    doorbell_mask_ = std::uint64_t{1} << doorbell_bit;
    writer_.control().partner.store(reader.control().name, std::memory_order_relaxed);
    writer_.control().can_ring.store(1, std::memory_order_relaxed);
    return copier_.emplace(writer_.outbox(), reader.outbox(), own_pool_, peer_regions.pool, method);
}

void RingChannel::map_regions(link::SharedRegionTable &ours, Mapping theirs, PeerPool their_pool)
{
    ours.watch(peer_regions);
    peer_regions.pool = std::move(their_pool);
    peer_regions.peer_hazard = &reader.control().our_hazard;
    writer_.control().access_allowed.store(1, std::memory_order_relaxed);
    if (theirs.bytes().size() < sizeof(link::RegionTableLayout))
        return;
    layout_ = std::move(theirs);
    peer_regions.region_table =
        reinterpret_cast<const link::RegionTableLayout *>(layout_.bytes().data());
    peer_regions.access_allowed = &reader.control().access_allowed;
    peer_regions.our_hazard = &writer_.control().our_hazard;
}

bool RingChannel::is_damaged() const
{
    return writer_.is_damaged() || reader.is_damaged() || (copier_ && copier_->damaged);
}

bool RingChannel::is_partner(const Mapping &inbox) const
{
    return Ring(inbox.bytes()).control().partner.load(std::memory_order_relaxed) ==
           writer_.control().name;
}

void RingChannel::flush()
{
    const std::size_t length = written();
    if (length == 0)
        return;
    WEFT_ASSERT(cursor_ <= limit_);
    const std::byte *record = writer_.record();
    open(writer_.publish(length));
    prefetcher_.on_sent(writer_, record, length);
    // No fence: the reader looks again for a while after it parks, even if it sleeps in between.
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (writer_.control().parked.load(std::memory_order_relaxed) != 0) [[unlikely]]
        ring_doorbell();
}

[[gnu::noinline]] void RingChannel::ring_doorbell()
{
    if (doorbell_) {
        // Pairs with the exchange in Poller::answer_doorbell().
        doorbell_->rung.fetch_or(doorbell_mask_, std::memory_order_release);
        wake_peer();
    } else if (writer_.control().parked.exchange(0, std::memory_order_relaxed) != 0) {
        wake_by_socket(); // We have not read its hello yet, so it parks only to sleep.
    }
}

[[gnu::noinline]] void RingChannel::release_packets()
{
    prefetcher_.before_release(reader);
    reader.release();
    wake_peer();
}

void RingChannel::wake_peer()
{
    // Pairs with the fence in Poller::arm(). Only the owner clears the word: a peer that did so and
    // was then stopped would keep the others from waking it.
    std::atomic_thread_fence(std::memory_order_seq_cst);
    const std::uint32_t sleep_epoch = doorbell_->sleep_epoch.load(std::memory_order_relaxed);
    if (sleep_epoch != 0 && std::exchange(woken_epoch_, sleep_epoch) != sleep_epoch)
        wake_by_socket();
}

std::uint64_t RingChannel::activity_count() const
{
    return doorbell_ ? 1 + reader.position() + doorbell_->heartbeat.load(std::memory_order_relaxed)
                     : 0;
}

void RingChannel::shrink_if_idle(Duration polled)
{
    // Long beside what the pages cost to fault in again.
    constexpr Duration idle_limit = std::chrono::seconds(1);
    if (std::exchange(position_at_look_, writer_.position()) != writer_.position())
        idle_for_ = Duration{};
    if (!idle_for_)
        return;
    *idle_for_ += polled;
    if (*idle_for_ < idle_limit || written() != 0 || (copier_ && copier_->needs_pieces()))
        return;
    const auto parts = writer_.unneeded();
    if (!parts)
        return;
    for (const MutableBytes part : *parts)
        free_shared_pages(part);
    free_shared_pages(std::as_writable_bytes(std::span(writer_.outbox().pieces)));
    idle_for_.reset();
}

bool RingChannel::open_packet(std::size_t length)
{
    if (!may_send_)
        return false;
    RingChannel::flush();
    if (writer_.room().size() < max_packet)
        writer_.refresh();
    open(writer_.room());
    return room().size() >= length;
}

void RingChannel::shut_down()
{
    // Pairs with the fence in Copy::is_revoked().
    writer_.control().closed.store(1, std::memory_order_seq_cst);
    // Pairs with the store and the load in link::PeerRegions::enter().
    writer_.control().access_allowed.store(0, std::memory_order_seq_cst);
    // If a stray write has set both sides' words, each would wait for the other to leave.
    writer_.control().our_hazard.store(0, std::memory_order_release);
    if (copier_)
        copier_->aborted = true;
}

std::size_t RingChannel::pack_buffer(link::RendezvousId, Segments source, MutableBytes description)
{
    wire::Writer out(description.data());
    if (may_share_memory_)
        RemoteBuffer::write(out, source, own_pool_);
    return static_cast<std::size_t>(out.position() - description.data());
}

void RingChannel::report(StatsRow &row) const
{
    row.count("ring_bytes_sent", writer_.position())
        .count("ring_bytes_received", reader.position());
    if (!copier_)
        return;
    const bool reads = copier_->memory.allows(Direction::read);
    const bool writes = copier_->memory.allows(Direction::write);
    row.text("kernel_copies", reads ? (writes ? "yes" : "reads") : (writes ? "writes" : "no"));
}

link::StartedCopy RingChannel::read(Bytes description, Segments target, std::size_t length)
{
    return copier_ ? copier_->read(description, target, length) : link::StartedCopy{};
}

link::StartedCopy RingChannel::read_for(Bytes description, ByteConsumer &consumer,
                                        std::size_t length)
{
    return copier_ ? copier_->read_for(description, consumer, length) : link::StartedCopy{};
}

link::Transfer *RingChannel::assist(Bytes invitation, Segments source)
{
    return copier_ ? copier_->assist(invitation, source, total_length(source)) : nullptr;
}

link::Transfer *RingChannel::assist_from(Bytes invitation, ByteProducer &producer,
                                         std::size_t length)
{
    return copier_ ? copier_->assist(invitation, {}, length, &producer) : nullptr;
}

} // namespace weft::shm
