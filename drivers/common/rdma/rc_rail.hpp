// SPDX-License-Identifier: BSD-3-Clause
// The reliable connected queue pairs of one card, and the queues that they share.
#pragma once

#include "common/rdma/link_context.hpp"
#include "common/rdma/rc_queues.hpp"

#include <unordered_map>

namespace weft::rdma {

class RcChannel;

struct QueuePair : ListNode<> {
    enum class Role : std::uint8_t { packets, copies, service };

    ibv_qp *pair() const { return queue->pair.get(); }
    /// Has the card give up its work, which then completes with errors.
    void flush() const;
    /// For each address that a peer is given: old packets may still be in the fabric.
    void draw_first_sequence();

    std::uint64_t number = 0; ///< The card's; while it is parked, one above all those.
    Role role{};
    std::uint8_t rail = 0;
    RcChannel *owner = nullptr;       ///< Null once it is retired.
    std::unique_ptr<SendQueue> queue; ///< Null while it is parked.
    std::uint32_t inline_limit = 0;
    std::uint32_t first_sequence = 0;
    std::uint32_t outstanding = 0;
    List<Buffer> buffers;    ///< Packets that the card may still read, or have to send again.
    bool is_flushed = false; ///< The card has said that it takes no more receive buffers.

    // While it drains.
    Instant flushed_by{};
    std::optional<std::uint64_t> ends_at_drain;
};

class RcRail {
public:
    RcRail(LinkContext &link_context, std::size_t index);
    RcRail(const RcRail &) = delete;
    RcRail &operator=(const RcRail &) = delete;

    Result<> open(MakeQueues make);
    std::size_t completion_queue_size() const;

    /// Makes one that is parked: it keeps its packets, and has nothing on the card.
    QueuePair &add_qp(QueuePair::Role role, RcChannel &owner);
    /// Creates it on the card, ready for connect().
    Result<> unpark(QueuePair &pair);
    /// For one that is drained, or was never connected.
    void park(QueuePair &pair);
    /// add_qp() and unpark(). Null if either fails.
    QueuePair *create_qp(QueuePair::Role role, RcChannel &owner) noexcept;
    wire::QueueAddress address_of(const QueuePair &pair) const;
    /// Returns 0, or an errno value.
    int connect(QueuePair &pair, const wire::QueueAddress &peer);
    /// Makes a drained one ready for connect() again. That takes no memory. False if it fails.
    bool reset(QueuePair &pair);
    /// For one that no further completion can name.
    void destroy(QueuePair &pair);
    std::size_t pairs_on_card() const;

    QueuePair *find(std::uint32_t number)
    {
        if (last_found_ && last_found_->number == number) [[likely]]
            return last_found_;
        const auto found = pairs_.find(number);
        return last_found_ = found == pairs_.end() ? nullptr : &found->second;
    }

    /// Each work may complete, so all queue pairs share the room in the completion queue. One that
    /// has much of it is refused first, so that peers which have stopped leave some for the others.
    bool has_room(const QueuePair &pair) const
    {
        return pair.outstanding < depth_ && std::size_t{pair.outstanding} * fair_share < room_;
    }
    void reserve(QueuePair &pair)
    {
        ++pair.outstanding;
        --room_;
    }
    void vacate(QueuePair &pair, std::uint32_t works)
    {
        pair.outstanding -= works;
        room_ += works;
    }
    bool has_work() const { return room_ != works_; }

    std::span<const WorkCompletion> poll(std::size_t most) { return batch_.poll(*queues_, most); }
    /// For each receive that poll() has returned. The bytes stay until refill().
    void note_used(const WorkCompletion &done) { batch_.note_used(done.buffer); }
    Bytes packet_of(const WorkCompletion &done) const
    {
        return {shared_.buffers.buffer(done.buffer), done.length};
    }
    void refill()
    {
        if (const std::span used = batch_.take_used(); !used.empty())
            queues_->refill(used);
    }

    /// -1 if the card has no events.
    int descriptor() const { return shared_.completions.descriptor(); }
    /// Has the next completion make the descriptor readable. False if one has come already.
    bool arm();

private:
    static constexpr std::size_t fair_share = 32;

    Result<std::unique_ptr<SendQueue>> make_send_queue(QueuePair::Role role);
    void renumber(QueuePair &pair, std::uint64_t number);

    LinkContext &link_context_;
    std::uint8_t index_;
    const Card &card_;
    SharedQueues shared_;
    std::unique_ptr<Queues> queues_;
    std::unordered_map<std::uint64_t, QueuePair> pairs_; ///< By the queue pair's number.
    QueuePair *last_found_ = nullptr;
    std::uint64_t last_parked_ = UINT32_MAX;
    std::size_t works_ = 0; ///< The room in the completion queue that receives leave.
    std::size_t room_ = 0;  ///< What is free of that.
    std::uint32_t depth_;
    std::uint32_t inline_wanted_ = longest_inline;
    CompletionBatch<WorkCompletion> batch_;
};

} // namespace weft::rdma
