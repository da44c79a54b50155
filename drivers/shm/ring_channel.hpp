// SPDX-License-Identifier: BSD-3-Clause
// One connection's data path: the ring that we write, the ring that we read, and large copies.
#pragma once

#include "link/channel.hpp"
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
    link::Transfer *assist(Bytes invitation, Segments source) override;

    void report(StatsRow &row) const override;

    /// Only once is_established().
    RingReader reader;

    /// The reader's next packet, for the first look of a poll.
    Bytes first_packet()
    {
        const Bytes packet = reader.next();
        if (!packet.empty())
            prefetcher_.on_received(writer_, packet);
        return packet;
    }

    /// For a poll that found no packet in any ring.
    void on_idle() { prefetcher_.on_idle(writer_, cursor_ != packet_); }

    /// Gives the room of all that has been read back to the peer.
    void release_packets();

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
                      std::optional<CopyMethod> way);

    /// Lets the peer visit the regions in `ours`, and us those in `theirs`, if it is not empty.
    void map_regions(link::SharedRegionTable &ours, Mapping theirs, PeerPool their_pool);

private:
    void seal();
    void open();
    void wake_peer();

    RingWriter writer_;
    RingPrefetcher prefetcher_;
    std::byte *packet_ = nullptr; ///< The start of the open packet.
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
