// SPDX-License-Identifier: BSD-3-Clause
#include "common/rdma/rc_transport.hpp"

#include "common/rdma/rc_channel.hpp"

#include <sys/sysinfo.h>

#include <algorithm>

namespace weft::rdma {
namespace {

/// For a card that does not say when a failed queue pair has taken its last buffer.
constexpr Duration flush_time = std::chrono::milliseconds(200);

/// A further card has no descriptor that a sleeper waits on.
constexpr Duration further_rail_nap = std::chrono::microseconds(50);

std::size_t most_active_peers(const Config &config, const Card &card)
{
    if (config.active_peers != 0)
        return config.active_peers;
    // A worker on every core, with three queue pairs for each peer, still fits the card.
    return static_cast<std::size_t>(
        std::clamp(card.limits.max_qp / 3 / get_nprocs_conf(), 16, 1024));
}

} // namespace

Result<std::unique_ptr<Transport>> RcTransport::open(LinkContext &link_context, MakeQueues make)
{
    auto transport = std::make_unique<RcTransport>(link_context);
    for (std::size_t index = 0; index < link_context.rails.size(); ++index)
        WEFT_TRY(transport->rail(index).open(make));
    return std::unique_ptr<Transport>(std::move(transport));
}

RcTransport::RcTransport(LinkContext &link_context)
    : link_context_(link_context), first_(link_context, 0),
      drain_counter_(link_context, first_.completion_queue_size()),
      budget_(most_active_peers(link_context.config, link_context.card), link_context.setup.clock)
{
    for (std::size_t index = 1; index < link_context.rails.size(); ++index)
        further_.push_back(std::make_unique<RcRail>(link_context, index));
}

std::unique_ptr<Channel> RcTransport::make_channel(link::ChannelPtr bootstrap)
{
    return std::make_unique<RcChannel>(link_context_, *this, std::move(bootstrap));
}

void RcTransport::drain(QueuePair &pair)
{
    pair.flush();
    pair.flushed_by = link_context_.setup.clock.now() + flush_time;
    pair.ends_at_drain.reset();
    draining_.include(pair);
}

void RcTransport::retire(QueuePair &pair)
{
    pair.owner = nullptr;
    if (!pair.queue)
        return first_.destroy(pair);
    // Destroying it now would lose the shared buffers that it has taken.
    drain(pair);
}

void RcTransport::on_event(const ibv_async_event &event)
{
    const bool is_last = event.event_type == IBV_EVENT_QP_LAST_WQE_REACHED;
    if (!is_last && event.event_type != IBV_EVENT_QP_FATAL &&
        event.event_type != IBV_EVENT_QP_REQ_ERR)
        return;
    QueuePair *pair = first_.find(event.element.qp->qp_num);
    if (pair && is_last)
        pair->is_flushed = true;
    else if (pair && pair->owner && pair->role == QueuePair::Role::packets)
        pair->owner->on_error(ibv_event_type_str(event.event_type));
}

void RcTransport::tick(Instant now)
{
    for (QueuePair &pair : draining_) {
        if (!pair.ends_at_drain && (pair.is_flushed || now >= pair.flushed_by))
            pair.ends_at_drain = link_context_.cq_drains + 2;
        if (!pair.ends_at_drain || link_context_.cq_drains < *pair.ends_at_drain)
            continue;
        draining_.remove(pair);
        if (pair.owner)
            pair.owner->on_drained();
        else
            first_.destroy(pair);
    }
    budget_.tick(now);
}

void RcTransport::report(StatsRow &row) const
{
    std::size_t pairs = first_.pairs_on_card();
    for (const std::unique_ptr<RcRail> &further : further_)
        pairs += further->pairs_on_card();
    row.level("queue_pairs", pairs);
    budget_.report(row);
}

void RcTransport::poll_further_rails()
{
    for (const std::unique_ptr<RcRail> &further : further_) {
        if (!further->has_work())
            continue;
        for (const WorkCompletion &done : further->poll(max_burst))
            if (QueuePair *pair = further->find(done.queue); pair && pair->owner)
                pair->owner->on_work_done(*pair, done.status);
    }
}

std::size_t RcTransport::receive(std::span<link::Packet> burst)
{
    if (!further_.empty()) [[unlikely]]
        poll_further_rails();
    first_.refill();
    const std::size_t asked = std::min(burst.size(), max_burst);
    const std::span polled = first_.poll(asked);
    drain_counter_.polled(polled.size(), asked);

    std::size_t count = 0;
    for (const WorkCompletion &done : polled) {
        QueuePair *pair = first_.find(done.queue);
        RcChannel *owner = pair ? pair->owner : nullptr;
        if (done.buffer == WorkCompletion::of_work) {
            if (owner)
                owner->on_work_done(*pair, done.status);
            continue;
        }
        first_.note_used(done);
        if (owner && owner->on_received(done))
            burst[count++] = {owner, first_.packet_of(done)};
    }
    return count;
}

Instant RcTransport::arm(Instant now)
{
    if (!first_.arm())
        return now;
    if (std::ranges::any_of(further_, &RcRail::has_work))
        return now + further_rail_nap;
    // A restart and a turn wait for ticks, and a sleeper has few.
    bool needs_ticks = budget_.has_waiters();
    for (const QueuePair &pair : draining_)
        needs_ticks |= pair.owner != nullptr;
    return needs_ticks ? now + std::chrono::milliseconds(1) : Instant::max();
}

} // namespace weft::rdma
