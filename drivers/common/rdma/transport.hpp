// SPDX-License-Identifier: BSD-3-Clause
// One worker's queues on a card. The drivers differ in this, and share the rest of the link.
#pragma once

#include "common/rdma/channel.hpp"

namespace weft::rdma {

class Transport {
public:
    /// Its channels have been destroyed by then.
    virtual ~Transport() = default;

    virtual std::unique_ptr<Channel> make_channel(link::ChannelPtr bootstrap) = 0;

    /// As link::Link::receive. It counts LinkContext::cq_drains.
    virtual std::size_t receive(std::span<link::Packet> burst) = 0;
    virtual void tick(Instant /*now*/) {}
    /// One of the first card's.
    virtual void on_event(const ibv_async_event &event) = 0;
    /// Adds to the link's row.
    virtual void report(StatsRow & /*row*/) const {}

    /// -1 if the card has no events.
    virtual int descriptor() const = 0;
    /// As link::Link::arm. Returns when to poll if the descriptor shows nothing.
    virtual Instant arm(Instant now) = 0;
};

/// Counts the drains of a completion queue that may never be seen empty.
class CqDrainCounter {
public:
    CqDrainCounter(LinkContext &link_context, std::size_t queue_size)
        : link_context_(link_context), queue_size_(queue_size)
    {
    }

    void polled(std::size_t got, std::size_t asked, bool all_returned = true)
    {
        since_drain_ += got;
        if (all_returned && (got < asked || since_drain_ >= queue_size_)) {
            since_drain_ = 0;
            ++link_context_.cq_drains;
        }
    }

private:
    LinkContext &link_context_;
    std::size_t queue_size_;
    std::size_t since_drain_ = 0;
};

} // namespace weft::rdma
