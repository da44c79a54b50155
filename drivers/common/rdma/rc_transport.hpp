// SPDX-License-Identifier: BSD-3-Clause
// The transport over reliable connected queue pairs. A channel has one for its packets, on the
// first card. On each card, it gets another for its own reads and writes when it first needs it,
// and one to serve the peer's: an access to a closed region breaks a queue pair, and must not take
// messages with it.
#pragma once

#include "common/rdma/qp_budget.hpp"
#include "common/rdma/rc_rail.hpp"
#include "common/rdma/transport.hpp"

#include <vector>

namespace weft::rdma {

class RcTransport final : public Transport {
public:
    static Result<std::unique_ptr<Transport>> open(LinkContext &link_context, MakeQueues make);

    explicit RcTransport(LinkContext &link_context);

    std::unique_ptr<Channel> make_channel(link::ChannelPtr bootstrap) override;
    std::size_t receive(std::span<link::Packet> burst) override;
    void tick(Instant now) override;
    void on_event(const ibv_async_event &event) override;
    void report(StatsRow &row) const override;
    int descriptor() const override { return first_.descriptor(); }
    Instant arm(Instant now) override;

    // For its channels.

    RcRail &rail(std::size_t index) { return index == 0 ? first_ : *further_[index - 1]; }
    QpBudget &budget() { return budget_; }

    /// Flushes a queue pair for packets, and calls its owner's on_drained() when all its
    /// completions have been returned.
    void drain(QueuePair &pair);
    /// Destroys a queue pair for packets as soon as no completion can name it.
    void retire(QueuePair &pair);

private:
    void poll_further_rails();

    LinkContext &link_context_;
    RcRail first_;
    std::vector<std::unique_ptr<RcRail>> further_;
    List<QueuePair> draining_;
    CqDrainCounter drain_counter_;
    QpBudget budget_;
};

} // namespace weft::rdma
