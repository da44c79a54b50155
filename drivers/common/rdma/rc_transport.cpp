// SPDX-License-Identifier: BSD-3-Clause
#include "common/rdma/rc_transport.hpp"

#include "common/rdma/rc_channel.hpp"
#include "runtime/random.hpp"
#include "runtime/text.hpp"

#include <cerrno>

namespace weft::rdma {
namespace {

constexpr std::size_t completion_queue_size = 8191;

/// With its headers it makes 256 bytes, the most that BlueFlame takes.
constexpr std::uint32_t longest_inline = 188;

/// For a card that does not say when a failed queue pair has taken its last buffer.
constexpr Duration flush_time = std::chrono::milliseconds(200);

// In InfiniBand's codes.
constexpr std::uint8_t rnr_timer = 5;    // 60 us
constexpr std::uint8_t ack_timeout = 16; // 268 ms
constexpr std::uint8_t most_retries = 7; // For a receiver that is not ready, it means for ever.

constexpr std::uint32_t sequence_mask = 0xffffff;

std::uint8_t rd_atomic_limit(int limit)
{
    return static_cast<std::uint8_t>(std::clamp(limit, 0, 16));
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

Result<std::unique_ptr<Transport>> RcTransport::open(LinkContext &link_context,
                                                     const Config &config, MakeQueues make)
{
    const Card &card = link_context.card;
    if (card.limits.max_srq_wr <= 0)
        return make_error(WEFT_ERR_RESOURCE,
                          "{} has no shared receive queue; use another device, or weft_udp0",
                          quote(card.name));
    const std::size_t size =
        std::min(completion_queue_size, static_cast<std::size_t>(card.limits.max_cqe));
    const std::size_t receives = std::min(
        {config.receives, static_cast<std::size_t>(card.limits.max_srq_wr), (size + 1) / 2});
    SharedQueues shared =
        WEFT_TRY(SharedQueues::open(card, size, receives, link_context.setup.placement));
    auto transport =
        std::make_unique<RcTransport>(link_context, std::move(shared), size - receives, receives);
    transport->queues_ = WEFT_TRY(make(card, transport->shared_));
    for (std::uint32_t buffer = 0; buffer < receives; ++buffer)
        transport->queues_->refill({&buffer, 1});
    return std::unique_ptr<Transport>(std::move(transport));
}

RcTransport::RcTransport(LinkContext &link_context, SharedQueues shared, std::size_t works,
                         std::size_t receives)
    : link_context_(link_context), shared_(std::move(shared)), room_(works),
      inline_wanted_(longest_inline), sweeper_(link_context, works + receives)
{
}

std::unique_ptr<Channel> RcTransport::make_channel(link::ChannelPtr bootstrap)
{
    return std::make_unique<RcChannel>(link_context_, *this, std::move(bootstrap));
}

Result<QueuePair *> RcTransport::create_qp(QueuePair::Role role, RcChannel &owner)
{
    const Card &card = link_context_.card;
    std::unique_ptr<SendQueue> queue;
    while (!queue) {
        ibv_qp_init_attr request{};
        request.qp_type = IBV_QPT_RC;
        request.send_cq = request.recv_cq = shared_.completions.queue.get();
        request.srq = role == QueuePair::Role::packets ? shared_.receives.get() : nullptr;
        request.cap.max_send_wr = role == QueuePair::Role::service ? 1 : SendQueue::depth;
        request.cap.max_send_sge = 1;
        request.cap.max_inline_data = inline_wanted_;
        queue = queues_->create(card.domain.get(), request);
        const int code = errno;
        if (queue)
            queue->inline_limit = inline_wanted_;
        else if (code == EINVAL && inline_wanted_ != 0) // No call tells what a card can take.
            inline_wanted_ = inline_wanted_ > 32 ? inline_wanted_ / 2 : 0;
        else if (code != ENOMEM || !link_context_.registry.evict_idle())
            return card.error("make a queue pair", code);
    }

    if (const int code = initialise(queue->pair.get(), role))
        return card.error("set up a queue pair", code);
    QueuePair &pair = pairs_[queue->pair->qp_num];
    pair.number = queue->pair->qp_num;
    pair.role = role;
    pair.owner = &owner;
    pair.queue = std::move(queue);
    pair.first_sequence = random_id() & sequence_mask;
    return &pair;
}

int RcTransport::initialise(ibv_qp *pair, QueuePair::Role role) const
{
    ibv_qp_attr state{};
    state.qp_state = IBV_QPS_INIT;
    state.port_num = link_context_.card.port_number;
    if (role == QueuePair::Role::service)
        state.qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
    return ibv_modify_qp(pair, &state,
                         IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
}

wire::QueueAddress RcTransport::address_of(const QueuePair &pair) const
{
    const ibv_device_attr &limits = link_context_.card.limits;
    wire::QueueAddress address = link_context_.card.address();
    address.queue = pair.number;
    address.secret = pair.first_sequence;
    address.packet_size = buffer_size;
    address.responder_resources = rd_atomic_limit(limits.max_qp_rd_atom);
    address.capabilities = wire::QueueAddress::writes;
    if (limits.max_qp_rd_atom > 0 && limits.max_qp_init_rd_atom > 0)
        address.capabilities |= wire::QueueAddress::reads;
    return address;
}

int RcTransport::connect(QueuePair &pair, const wire::QueueAddress &peer)
{
    const Card &card = link_context_.card;
    ibv_qp_attr state{};
    state.qp_state = IBV_QPS_RTR;
    state.ah_attr = card.ah_attr_for(peer);
    state.path_mtu = static_cast<ibv_mtu>(
        std::clamp<unsigned>(peer.mtu, IBV_MTU_256, std::max(card.port.active_mtu, IBV_MTU_256)));
    state.dest_qp_num = peer.queue & sequence_mask;
    state.rq_psn = peer.secret & sequence_mask;
    state.max_dest_rd_atomic = rd_atomic_limit(card.limits.max_qp_rd_atom);
    state.min_rnr_timer = rnr_timer;
    if (const int code =
            ibv_modify_qp(pair.pair(), &state,
                          IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                              IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER))
        return code;

    state.qp_state = IBV_QPS_RTS;
    state.sq_psn = pair.first_sequence;
    state.timeout = ack_timeout;
    state.retry_cnt = state.rnr_retry = most_retries;
    state.max_rd_atomic =
        std::min(rd_atomic_limit(card.limits.max_qp_init_rd_atom), peer.responder_resources);
    return ibv_modify_qp(pair.pair(), &state,
                         IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                             IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC);
}

void RcTransport::flush(QueuePair &pair)
{
    ibv_qp_attr state{};
    state.qp_state = IBV_QPS_ERR;
    ibv_modify_qp(pair.pair(), &state, IBV_QP_STATE);
}

void RcTransport::drain(QueuePair &pair)
{
    flush(pair);
    pair.flushed_by = link_context_.setup.clock.now() + flush_time;
    pair.ends_at_sweep.reset();
    draining_.include(pair);
}

bool RcTransport::reset(QueuePair &pair)
{
    ibv_qp_attr state{};
    state.qp_state = IBV_QPS_RESET;
    if (ibv_modify_qp(pair.pair(), &state, IBV_QP_STATE) != 0)
        return false;
    pair.queue->rewind();
    pair.is_flushed = false;
    pair.first_sequence = random_id() & sequence_mask; // Old packets may still be in the fabric.
    return initialise(pair.pair(), pair.role) == 0;
}

void RcTransport::retire(QueuePair &pair)
{
    pair.owner = nullptr;
    if (pair.role != QueuePair::Role::packets && pair.outstanding == 0)
        return destroy(pair);
    // Destroying it now would lose the shared buffers that it has taken.
    drain(pair);
}

void RcTransport::destroy(QueuePair &pair)
{
    draining_.exclude(pair);
    pair.queue->pair.reset();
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
        if (!pair.ends_at_sweep && (pair.is_flushed || now >= pair.flushed_by))
            pair.ends_at_sweep = link_context_.cq_drains + 2;
        if (!pair.ends_at_sweep || link_context_.cq_drains < *pair.ends_at_sweep)
            continue;
        draining_.remove(pair);
        if (pair.owner)
            pair.owner->on_drained();
        else
            destroy(pair);
    }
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
    if (const std::span used = intake_.take_used(); !used.empty())
        queues_->refill(used);
}

std::size_t RcTransport::receive(std::span<link::Packet> burst)
{
    refill();
    const std::size_t asked = std::min(burst.size(), max_burst);
    const std::span polled = intake_.poll(*queues_, asked);
    sweeper_.polled(polled.size(), asked);

    std::size_t count = 0;
    for (const WorkCompletion &done : polled) {
        QueuePair *pair = find(done.queue);
        RcChannel *owner = pair ? pair->owner : nullptr;
        if (done.buffer == WorkCompletion::of_work) {
            if (owner)
                owner->on_work_done(*pair, done.status);
            continue;
        }
        intake_.note_used(done.buffer);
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
        intake_.arm(*queues_);
    if (intake_.has_entry())
        return now;
    // A restart waits for ticks, and a sleeper has few.
    for (const QueuePair &pair : draining_)
        if (pair.owner)
            return now + std::chrono::milliseconds(1);
    return Instant::max();
}

} // namespace weft::rdma
