// SPDX-License-Identifier: BSD-3-Clause
#include "common/rdma/rc_rail.hpp"

#include "common/rdma/rc_states.hpp"
#include "runtime/random.hpp"
#include "runtime/text.hpp"
#include "runtime/unwinding.hpp"

#include <algorithm>
#include <cerrno>

namespace weft::rdma {
namespace {

constexpr int most_completions = 8191;

unsigned access_for(QueuePair::Role role)
{
    return role == QueuePair::Role::service ? IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE : 0;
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

void QueuePair::flush() const { move_qp(pair(), IBV_QPS_ERR); }

void QueuePair::draw_first_sequence() { first_sequence = random_id() & sequence_mask; }

RcRail::RcRail(LinkContext &link_context, std::size_t index)
    : link_context_(link_context), index_(static_cast<std::uint8_t>(index)),
      card_(link_context.rails[index].card), depth_(link_context.config.depth)
{
}

std::size_t RcRail::completion_queue_size() const
{
    return static_cast<std::size_t>(std::min(most_completions, card_.limits.max_cqe));
}

Result<> RcRail::open(MakeQueues make)
{
    if (card_.limits.max_srq_wr <= 0)
        return make_error(WEFT_ERR_RESOURCE,
                          "{} has no shared receive queue; use another device, or weft_udp0",
                          quote(card_.name));
    const bool takes_packets = index_ == 0;
    const std::size_t size = completion_queue_size();
    const std::size_t receives =
        std::min({takes_packets ? link_context_.config.receives : 1,
                  static_cast<std::size_t>(card_.limits.max_srq_wr), (size + 1) / 2});
    const Placement placement =
        takes_packets ? link_context_.setup.placement : Placement{.hugepages = false};
    shared_ = WEFT_TRY(SharedQueues::open(card_, size, receives, placement));
    queues_ = WEFT_TRY(make(card_, shared_));
    for (std::uint32_t buffer = 0; buffer < receives; ++buffer)
        queues_->refill({&buffer, 1});
    room_ = works_ = size - receives;
    return {};
}

Result<std::unique_ptr<SendQueue>> RcRail::make_send_queue(QueuePair::Role role)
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
        else if (!link_context_.rails[index_].registry.evict_idle())
            return make_error(WEFT_ERR_RESOURCE,
                              "cannot make a queue pair on {}: either all its {} are in use "
                              "(`rdma resource` counts them; lower active_peers=), or {}",
                              quote(card_.name), card_.limits.max_qp, locked_memory_remedy());
    }
}

QueuePair &RcRail::add_qp(QueuePair::Role role, RcChannel &owner)
{
    QueuePair &pair = pairs_[++last_parked_];
    pair.number = last_parked_;
    pair.role = role;
    pair.rail = index_;
    pair.owner = &owner;
    return pair;
}

void RcRail::renumber(QueuePair &pair, std::uint64_t number)
{
    auto entry = pairs_.extract(pair.number);
    entry.key() = pair.number = number;
    pairs_.insert(std::move(entry));
}

Result<> RcRail::unpark(QueuePair &pair)
{
    std::unique_ptr<SendQueue> queue = WEFT_TRY(make_send_queue(pair.role));
    if (const int code = initialise_qp(card_, queue->pair.get(), access_for(pair.role)))
        return card_.error("set up a queue pair", code);
    renumber(pair, queue->pair->qp_num);
    pair.queue = std::move(queue);
    pair.inline_limit = inline_wanted_;
    pair.is_flushed = false;
    pair.draw_first_sequence();
    return {};
}

void RcRail::park(QueuePair &pair)
{
    pair.queue.reset();
    renumber(pair, ++last_parked_);
}

QueuePair *RcRail::create_qp(QueuePair::Role role, RcChannel &owner) noexcept
{
    QueuePair *pair = nullptr;
    bool is_made = false;
    if (!link_context_.rails[index_].is_dead)
        if_memory_allows([&] {
            pair = &add_qp(role, owner);
            is_made = static_cast<bool>(unpark(*pair));
        });
    if (pair && !is_made)
        destroy(*pair);
    return is_made ? pair : nullptr;
}

wire::QueueAddress RcRail::address_of(const QueuePair &pair) const
{
    wire::QueueAddress address =
        rc_address(card_, pair.queue ? pair.pair()->qp_num : 0, pair.first_sequence);
    address.rail = index_;
    return address;
}

int RcRail::connect(QueuePair &pair, const wire::QueueAddress &peer)
{
    return connect_qp(card_, pair.pair(), pair.first_sequence, peer);
}

bool RcRail::reset(QueuePair &pair)
{
    if (move_qp(pair.pair(), IBV_QPS_RESET) != 0)
        return false;
    pair.queue->rewind();
    pair.is_flushed = false;
    return initialise_qp(card_, pair.pair(), access_for(pair.role)) == 0;
}

void RcRail::destroy(QueuePair &pair)
{
    pair.queue.reset();
    while (Buffer *buffer = pair.buffers.pop_front())
        link_context_.buffers.give_back(*buffer);
    vacate(pair, pair.outstanding);
    last_found_ = nullptr;
    pairs_.erase(pair.number);
}

std::size_t RcRail::pairs_on_card() const
{
    return static_cast<std::size_t>(std::ranges::count_if(
        pairs_, [](const auto &each) { return each.second.queue != nullptr; }));
}

bool RcRail::arm()
{
    // A receiver that sleeps with no buffer posted would never be woken.
    refill();
    if (descriptor() >= 0)
        batch_.arm(*queues_);
    return !batch_.has_entry();
}

} // namespace weft::rdma
