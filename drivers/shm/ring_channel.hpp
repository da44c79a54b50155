// SPDX-License-Identifier: BSD-3-Clause
// One connection's data path: the ring that we write, the ring that we read, and large copies.
#pragma once

#include "link/link.hpp"
#include "runtime/clock.hpp"
#include "shm/copy.hpp"
#include "shm/prefetcher.hpp"
#include "shm/ring.hpp"

#include <optional>

namespace weft::shm {

class RingChannel : public link::Channel {
public:
    bool open_packet(std::size_t length) override;
    void flush() override;
    /// The peer holds the outbox from the moment that we may write to it, unless it refuses us.
    bool delivered() const override { return !is_refused_ || writer_.position() == 0; }
    void note_refusal() { is_refused_ = true; }
    void shut_down() override;

    std::size_t pack_buffer(link::RendezvousId, Segments source, MutableBytes description) override;
    link::StartedCopy read(Bytes description, Segments target, std::size_t length) override;
    link::StartedCopy read_for(Bytes description, ByteConsumer &consumer,
                               std::size_t length) override;
    link::Transfer *assist(Bytes invitation, Segments source) override;
    link::Transfer *assist_from(Bytes invitation, ByteProducer &producer,
                                std::size_t length) override;

    void report(StatsRow &row) const override;

    /// Only once is_established().
    RingReader reader;

    /// False if receive() would have nothing to do. This is all that an empty poll does with a
    /// ring.
    bool needs_visit() const
    {
        return reader.has_packet() || reader.should_release() ||
               prefetcher_.on_idle(writer_, reader);
    }

    /// Gives the last poll's packets back if that is due, and stores new ones from `first` on.
    /// There is room for one at least. Returns the end of them.
    [[gnu::always_inline]] link::Packet *receive(link::Packet *first, const link::Packet *end)
    {
        if (reader.should_release()) [[unlikely]]
            release_packets();
        end = first + std::min(end - first, prefetcher_.burst_size(writer_));
        const std::uint64_t start = reader.position();
        link::Packet *next = first;
        reader.read([&](Bytes packet) {
            *next = {this, packet};
            return ++next != end;
        });
        if (next != first)
            prefetcher_.on_received(writer_, first->bytes, next == first + 1,
                                    reader.position() - start);
        else if (prefetcher_.on_idle(writer_, reader))
            prefetcher_.on_first_idle(writer_, written() != 0);
        return next;
    }

    void on_tick() { prefetcher_.forget_answers(); }

    bool is_established() const { return copier_.has_value(); }
    bool is_damaged() const;
    /// Whether the writer of that outbox reads ours, and so may have answered what we sent.
    bool is_partner(const Mapping &inbox) const;

    /// Has the peer look at this ring at its next poll, and wakes it if it sleeps.
    void ring_doorbell();

    /// Frees the outbox's pages once nothing has been written for a while. `polled` has passed.
    void shrink_if_idle(Duration polled);

    /// It changes while the peer polls, sleeps or sends.
    std::uint64_t activity_count() const;
    void mark_timed_out() { writer_.control().timed_out_peer.store(1, std::memory_order_relaxed); }

protected:
    RingChannel(Mapping outbox, const SharedPool &own_pool);
    ~RingChannel() = default;

    /// Makes the peer's descriptor readable.
    virtual void wake_by_socket() = 0;

    /// Lets the engine write, which it may before the peer has answered.
    void allow_sending(bool may_share_memory);

    /// Takes the peer's side of the shared memory. Both mappings have been checked for size.
    Copier &establish(Mapping inbox, Mapping doorbell, unsigned doorbell_bit,
                      std::optional<CopyMethod> method);

    /// Lets the peer visit the regions in `ours`, and us those in `theirs`, if it is not empty.
    void map_regions(link::SharedRegionTable &ours, Mapping theirs, PeerPool their_pool);

private:
    void open(MutableBytes room)
    {
        cursor_ = room.data();
        limit_ = cursor_ + room.size();
    }
    /// The length of the open packet.
    std::size_t written() const
    {
        return static_cast<std::size_t>(cursor_ - writer_.record()) - record_header;
    }
    void release_packets();
    void wake_peer();

    RingWriter writer_;
    RingPrefetcher prefetcher_;
    Doorbell *doorbell_ = nullptr;
    std::uint64_t doorbell_mask_ = 0;
    std::uint32_t woken_epoch_ = 0;
    std::uint64_t position_at_look_ = 0;
    std::optional<Duration> idle_for_; ///< Empty while there is nothing to free.
    bool may_send_ = false;
    bool is_refused_ = false;
    bool may_share_memory_ = false;
    const SharedPool &own_pool_;
    Mapping outbox_;
    Mapping inbox_;
    Mapping doorbell_page_;
    Mapping layout_;

protected:
    std::optional<Copier> copier_; ///< Large, so it lies behind what every message uses.
};

} // namespace weft::shm
