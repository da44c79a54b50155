// SPDX-License-Identifier: BSD-3-Clause
#include "common/rdma/rc_transport.hpp"

#include "common/rdma/rc_channel.hpp"
#include "common/rdma/rc_states.hpp"
#include "runtime/random.hpp"
#include "runtime/text.hpp"
#include "runtime/unwinding.hpp"

#include <sys/sysinfo.h>

#include <cerrno>

namespace weft::rdma {
namespace {

constexpr std::size_t completion_queue_size = 8191;

/// For a card that does not say when a failed queue pair has taken its last buffer.
constexpr Duration flush_time = std::chrono::milliseconds(200);

/// A further card has no descriptor that a sleeper waits on.
constexpr Duration further_rail_nap = std::chrono::microseconds(50);

unsigned access_for(QueuePair::Role role)
{
    return role == QueuePair::Role::service ? IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE : 0;
}

/// A worker on every core, with three queue pairs for each peer, still fits the card.
std::size_t default_active_peers(const Card &card)
{
    return static_cast<std::size_t>(
        std::clamp(card.limits.max_qp / 3 / get_nprocs_conf(), 16, 1024));
}

} // namespace

Result<SharedQueues> SharedQueues::open(const Card &card, std::size_t completions,
                                        std::size_t receives, Placement placement)
{
    CompletionQueue queue = WEFT_TRY(CompletionQueue::open(card, completions));
    Slab buffers = WEFT_TRY(Slab::open(card, receives, placement));
    ibv_srq_init_attr request{};
    request.attr = {.max_wr = static_cast<std::uint32_t>(receives), .max_sge = 1, .srq_limit = 0};
    SrqPtr shared(ibv_create_srq(card.domain.get(), &request));
    if (!shared)
        return card.error("make a shared receive queue", errno);
    return SharedQueues{std::move(queue), std::move(buffers), std::move(shared)};
}

Result<std::unique_ptr<Transport>> RcTransport::open(LinkContext &link_context, MakeQueues make)
{
    std::unique_ptr<RcTransport> first = WEFT_TRY(open_rail(link_context, 0, make));
    for (std::size_t rail = 1; rail < link_context.rails.size(); ++rail)
        first->further_.push_back(WEFT_TRY(open_rail(link_context, rail, make)));
    return std::unique_ptr<Transport>(std::move(first));
}

Result<std::unique_ptr<RcTransport>> RcTransport::open_rail(LinkContext &link_context,
                                                            std::size_t rail, MakeQueues make)
{
    const Card &card = link_context.rails[rail].card;
    if (card.limits.max_srq_wr <= 0)
        return make_error(WEFT_ERR_RESOURCE,
                          "{} has no shared receive queue; use another device, or weft_udp0",
                          quote(card.name));
    const std::size_t size =
        std::min(completion_queue_size, static_cast<std::size_t>(card.limits.max_cqe));
    const std::size_t receives =
        std::min({rail == 0 ? link_context.config.receives : 1,
                  static_cast<std::size_t>(card.limits.max_srq_wr), (size + 1) / 2});
    SharedQueues shared = WEFT_TRY(SharedQueues::open(
        card, size, receives, rail == 0 ? link_context.setup.placement : Placement{-1, false}));
    auto transport = std::make_unique<RcTransport>(link_context, rail, std::move(shared),
                                                   size - receives, receives);
    transport->queues_ = WEFT_TRY(make(card, transport->shared_));
    for (std::uint32_t buffer = 0; buffer < receives; ++buffer)
        transport->queues_->refill({&buffer, 1});
    return transport;
}

RcTransport::RcTransport(LinkContext &link_context, std::size_t rail, SharedQueues shared,
                         std::size_t works, std::size_t receives)
    : link_context_(link_context), rail_(static_cast<std::uint8_t>(rail)),
      card_(link_context.rails[rail].card), shared_(std::move(shared)), works_(works), room_(works),
      depth_(link_context.config.depth), drain_counter_(link_context, works + receives),
      budget_(link_context.config.active_peers != 0 ? link_context.config.active_peers
                                                    : default_active_peers(card_),
              link_context.setup.clock)
{
}

std::unique_ptr<Channel> RcTransport::make_channel(link::ChannelPtr bootstrap)
{
    return std::make_unique<RcChannel>(link_context_, *this, std::move(bootstrap));
}

Result<std::unique_ptr<SendQueue>> RcTransport::make_send_queue(QueuePair::Role role)
{
    for (;;) {
        ibv_qp_init_attr request{};
        request.qp_type = IBV_QPT_RC;
        request.send_cq = request.recv_cq = shared_.completions.queue.get();
        request.srq = role == QueuePair::Role::packets ? shared_.receives.get() : nullptr;
        request.cap.max_send_wr = role == QueuePair::Role::service ? 1 : depth_;
        request.cap.max_send_sge = 1;
        request.cap.max_inline_data = inline_wanted_;
        if (std::unique_ptr<SendQueue> queue = queues_->create(card_.domain.get(), request))
            return queue;
        const int code = errno;
        if (code == EINVAL && inline_wanted_ != 0) // No call tells what a card can take.
            inline_wanted_ = inline_wanted_ > 32 ? inline_wanted_ / 2 : 0;
        else if (code != ENOMEM)
            return card_.error("make a queue pair", code);
        else if (!link_context_.rails[rail_].registry.evict_idle())
            return make_error(WEFT_ERR_RESOURCE,
                              "cannot make a queue pair on {}: either all its {} are in use "
                              "(`rdma resource` counts them; lower active_peers=), or {}",
                              quote(card_.name), card_.limits.max_qp, locked_memory_remedy());
    }
}

QueuePair &RcTransport::add_qp(QueuePair::Role role, RcChannel &owner)
{
    QueuePair &pair = pairs_[++last_parked_];
    pair.number = last_parked_;
    pair.role = role;
    pair.rail = rail_;
    pair.owner = &owner;
    return pair;
}

void RcTransport::renumber(QueuePair &pair, std::uint64_t number)
{
    auto entry = pairs_.extract(pair.number);
    entry.key() = pair.number = number;
    pairs_.insert(std::move(entry));
}

Result<> RcTransport::unpark(QueuePair &pair)
{
    std::unique_ptr<SendQueue> queue = WEFT_TRY(make_send_queue(pair.role));
    if (const int code = initialise_qp(card_, queue->pair.get(), access_for(pair.role)))
        return card_.error("set up a queue pair", code);
    renumber(pair, queue->pair->qp_num);
    pair.queue = std::move(queue);
    pair.inline_limit = inline_wanted_;
    pair.is_flushed = false;
    draw_first_sequence(pair);
    ++on_card_;
    return {};
}

void RcTransport::park(QueuePair &pair)
{
    pair.queue.reset();
    renumber(pair, ++last_parked_);
    --on_card_;
}

QueuePair *RcTransport::create_qp(QueuePair::Role role, RcChannel &owner) noexcept
{
    QueuePair *pair = nullptr;
    bool is_made = false;
    if (!link_context_.rails[rail_].is_dead)
        if_memory_allows([&] {
            pair = &add_qp(role, owner);
            is_made = static_cast<bool>(unpark(*pair));
        });
    if (pair && !is_made)
        destroy(*pair);
    return is_made ? pair : nullptr;
}

wire::QueueAddress RcTransport::address_of(const QueuePair &pair) const
{
    wire::QueueAddress address =
        rc_address(card_, pair.queue ? pair.pair()->qp_num : 0, pair.first_sequence);
    address.rail = rail_;
    return address;
}

int RcTransport::connect(QueuePair &pair, const wire::QueueAddress &peer)
{
    return connect_qp(card_, pair.pair(), pair.first_sequence, peer);
}

void RcTransport::flush(QueuePair &pair) { move_qp(pair.pair(), IBV_QPS_ERR); }

void RcTransport::drain(QueuePair &pair)
{
    flush(pair);
    pair.flushed_by = link_context_.setup.clock.now() + flush_time;
    pair.ends_at_drain.reset();
    draining_.include(pair);
}

bool RcTransport::reset(QueuePair &pair)
{
    if (move_qp(pair.pair(), IBV_QPS_RESET) != 0)
        return false;
    pair.queue->rewind();
    pair.is_flushed = false;
    return initialise_qp(card_, pair.pair(), access_for(pair.role)) == 0;
}

void RcTransport::draw_first_sequence(QueuePair &pair)
{
    pair.first_sequence = random_id() & sequence_mask;
}

void RcTransport::retire(QueuePair &pair)
{
    pair.owner = nullptr;
    if (!pair.queue || (pair.role != QueuePair::Role::packets && pair.outstanding == 0))
        return destroy(pair);
    // Destroying it now would lose the shared buffers that it has taken.
    drain(pair);
}

void RcTransport::destroy(QueuePair &pair)
{
    draining_.exclude(pair);
    if (pair.queue)
        park(pair);
    while (Buffer *buffer = pair.buffers.pop_front())
        link_context_.buffers.give_back(*buffer);
    vacate(pair, pair.outstanding);
    last_found_ = nullptr;
    pairs_.erase(pair.number);
}

void RcTransport::on_event(const ibv_async_event &event)
{
    const bool is_last = event.event_type == IBV_EVENT_QP_LAST_WQE_REACHED;
    if (!is_last && event.event_type != IBV_EVENT_QP_FATAL &&
        event.event_type != IBV_EVENT_QP_REQ_ERR)
        return;
    QueuePair *pair = find(event.element.qp->qp_num);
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
            destroy(pair);
    }
    budget_.tick(now);
}

void RcTransport::report(StatsRow &row) const
{
    std::size_t pairs = on_card_;
    for (const std::unique_ptr<RcTransport> &rail : further_)
        pairs += rail->on_card_;
    row.level("queue_pairs", pairs);
    budget_.report(row);
}

inline QueuePair *RcTransport::find(std::uint32_t number)
{
    if (last_found_ && last_found_->number == number) [[likely]]
        return last_found_;
    const auto found = pairs_.find(number);
    return last_found_ = found == pairs_.end() ? nullptr : &found->second;
}

inline void RcTransport::refill()
{
    if (const std::span used = batch_.take_used(); !used.empty())
        queues_->refill(used);
}

void RcTransport::poll_further_rails()
{
    for (const std::unique_ptr<RcTransport> &rail : further_) {
        if (!rail->has_work())
            continue;
        for (const WorkCompletion &done : rail->batch_.poll(*rail->queues_, max_burst))
            if (QueuePair *pair = rail->find(done.queue); pair && pair->owner)
                pair->owner->on_work_done(*pair, done.status);
    }
}

std::size_t RcTransport::receive(std::span<link::Packet> burst)
{
    if (!further_.empty()) [[unlikely]]
        poll_further_rails();
    refill();
    const std::size_t asked = std::min(burst.size(), max_burst);
    const std::span polled = batch_.poll(*queues_, asked);
    drain_counter_.polled(polled.size(), asked);

    std::size_t count = 0;
    for (const WorkCompletion &done : polled) {
        QueuePair *pair = find(done.queue);
        RcChannel *owner = pair ? pair->owner : nullptr;
        if (done.buffer == WorkCompletion::of_work) {
            if (owner)
                owner->on_work_done(*pair, done.status);
            continue;
        }
        batch_.note_used(done.buffer);
        if (owner && owner->on_received(done))
            burst[count++] = {owner, {shared_.buffers.buffer(done.buffer), done.length}};
    }
    return count;
}

Instant RcTransport::arm(Instant now)
{
    // A receiver that sleeps with no buffer posted would never be woken.
    refill();
    if (descriptor() >= 0)
        batch_.arm(*queues_);
    if (batch_.has_entry())
        return now;
    if (std::ranges::any_of(further_, [](const auto &rail) { return rail->has_work(); }))
        return now + further_rail_nap;
    // A restart and a turn wait for ticks, and a sleeper has few.
    bool needs_ticks = budget_.has_waiters();
    for (const QueuePair &pair : draining_)
        needs_ticks |= pair.owner != nullptr;
    return needs_ticks ? now + std::chrono::milliseconds(1) : Instant::max();
}

} // namespace weft::rdma
