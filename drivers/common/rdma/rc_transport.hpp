// SPDX-License-Identifier: BSD-3-Clause
// The transport over reliable connected queue pairs. A channel has one for its packets. It
// gets another for its own reads and writes when it first needs it, and one to serve the peer's: an
// access to a closed region breaks a queue pair, and must not take messages with it. Each further
// card has a transport of its own, for those two kinds alone, which the first card's owns and
// polls.
#pragma once

#include "common/rdma/qp_budget.hpp"
#include "common/rdma/rc_queues.hpp"
#include "common/rdma/transport.hpp"

#include <unordered_map>

namespace weft::rdma {

class RcChannel;

struct QueuePair : ListNode<> {
    enum class Role : std::uint8_t { packets, copies, service };

    ibv_qp *pair() const { return queue->pair.get(); }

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

class RcTransport final : public Transport {
public:
    static Result<std::unique_ptr<Transport>> open(LinkContext &link_context, MakeQueues make);

    RcTransport(LinkContext &link_context, std::size_t rail, SharedQueues shared, std::size_t works,
                std::size_t receives);

    std::unique_ptr<Channel> make_channel(link::ChannelPtr bootstrap) override;
    std::size_t receive(std::span<link::Packet> burst) override;
    void tick(Instant now) override;
    void on_event(const ibv_async_event &event) override;
    void report(StatsRow &row) const override;
    int descriptor() const override { return shared_.completions.descriptor(); }
    Instant arm(Instant now) override;

    // For its channels.

    RcTransport &of_rail(std::size_t rail) { return rail == 0 ? *this : *further_[rail - 1]; }
    QpBudget &budget() { return budget_; }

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
    /// Has the card give up its work, which then completes with errors.
    static void flush(QueuePair &pair);
    /// Flushes it, and calls its owner's on_drained() when all its completions have been returned.
    void drain(QueuePair &pair);
    /// Makes a drained one ready for connect() again. That takes no memory. False if it fails.
    bool reset(QueuePair &pair);
    /// For each address that a peer is given: old packets may still be in the fabric.
    static void draw_first_sequence(QueuePair &pair);
    /// It is destroyed as soon as no completion can name it.
    void retire(QueuePair &pair);
    void destroy(QueuePair &pair);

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

private:
    static constexpr std::size_t fair_share = 32;

    static Result<std::unique_ptr<RcTransport>> open_rail(LinkContext &link_context,
                                                          std::size_t rail, MakeQueues make);
    Result<std::unique_ptr<SendQueue>> make_send_queue(QueuePair::Role role);
    void renumber(QueuePair &pair, std::uint64_t number);
    QueuePair *find(std::uint32_t number);
    void refill();
    bool has_work() const { return room_ != works_; }
    void poll_further_rails();

    LinkContext &link_context_;
    std::uint8_t rail_;
    const Card &card_;
    SharedQueues shared_;
    std::unique_ptr<Queues> queues_;
    std::unordered_map<std::uint64_t, QueuePair> pairs_; ///< By the queue pair's number.
    QueuePair *last_found_ = nullptr;
    List<QueuePair> draining_;
    std::uint64_t last_parked_ = UINT32_MAX;
    std::size_t on_card_ = 0;
    std::size_t works_;
    std::size_t room_;
    std::uint32_t depth_;
    std::uint32_t inline_wanted_ = longest_inline;
    CqDrainCounter drain_counter_;
    CompletionBatch<WorkCompletion> batch_;
    QpBudget budget_;
    std::vector<std::unique_ptr<RcTransport>> further_;
};

} // namespace weft::rdma
