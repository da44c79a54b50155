// SPDX-License-Identifier: BSD-3-Clause
// The transport over reliable connected queue pairs. A channel has one for its packets. It
// gets another for its own reads and writes when it first needs it, and one to serve the peer's: an
// access to a closed region breaks a queue pair, and must not take messages with it.
#pragma once

#include "common/rdma/rc_queues.hpp"
#include "common/rdma/transport.hpp"

#include <unordered_map>

namespace weft::rdma {

class RcChannel;

struct QueuePair : ListNode<> {
    enum class Role : std::uint8_t { packets, copies, service };

    ibv_qp *pair() const { return queue->pair.get(); }

    std::uint32_t number = 0;
    Role role{};
    RcChannel *owner = nullptr; ///< Null once it is retired.
    std::unique_ptr<SendQueue> queue;
    std::uint32_t first_sequence = 0;
    std::uint32_t outstanding = 0;
    List<Buffer> buffers;    ///< Packets that the card may still read, or have to send again.
    bool is_flushed = false; ///< The card has said that it takes no more receive buffers.

    // While it drains.
    Instant flushed_by{};
    std::optional<std::uint64_t> ends_at_sweep;
};

class RcTransport final : public Transport {
public:
    using MakeQueues = Result<std::unique_ptr<Queues>> (*)(const Card &, const SharedQueues &);
    static Result<std::unique_ptr<Transport>> open(LinkContext &link_context, const Config &config,
                                                   MakeQueues make);

    RcTransport(LinkContext &link_context, SharedQueues shared, std::size_t works,
                std::size_t receives);

    std::unique_ptr<Channel> make_channel(link::ChannelPtr bootstrap) override;
    std::size_t receive(std::span<link::Packet> burst) override;
    void tick(Instant now) override;
    void on_event(const ibv_async_event &event) override;
    int descriptor() const override { return shared_.completions.descriptor(); }
    Instant arm(Instant now) override;

    // For its channels.

    Result<QueuePair *> create_qp(QueuePair::Role role, RcChannel &owner);
    wire::QueueAddress address_of(const QueuePair &pair) const;
    /// Returns 0, or an errno value.
    int connect(QueuePair &pair, const wire::QueueAddress &peer);
    /// Has the card give up its work, which then completes with errors.
    static void flush(QueuePair &pair);
    /// Flushes it, and calls its owner's on_drained() when all its completions have been returned.
    void drain(QueuePair &pair);
    /// Makes a drained one ready for connect() again. That takes no memory. False if it fails.
    bool reset(QueuePair &pair);
    /// It is destroyed as soon as no completion can name it.
    void retire(QueuePair &pair);
    void destroy(QueuePair &pair);

    /// Each work may complete, so all queue pairs share the room in the completion queue. One that
    /// has much of it is refused first, so that peers which have stopped leave some for the others.
    bool has_room(const QueuePair &pair) const
    {
        return pair.outstanding < SendQueue::depth &&
               std::size_t{pair.outstanding} * fair_share < room_;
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

    /// Takes a queue pair from the state RESET to INIT. Returns 0, or an errno value.
    int initialise(ibv_qp *pair, QueuePair::Role role) const;
    QueuePair *find(std::uint32_t number);
    void refill();

    LinkContext &link_context_;
    SharedQueues shared_;
    std::unique_ptr<Queues> queues_;
    std::unordered_map<std::uint32_t, QueuePair> pairs_; ///< By the queue pair's number.
    QueuePair *last_found_ = nullptr;
    List<QueuePair> draining_;
    std::size_t room_;
    std::uint32_t inline_wanted_;
    CqDrainCounter sweeper_;
    CompletionBatch<WorkCompletion> intake_;
};

} // namespace weft::rdma
