// SPDX-License-Identifier: BSD-3-Clause
// One scalable reliable datagram (SRD) queue pair, for all of a worker's peers. The card delivers
// packets in any order, each at most once, and says whether it was acknowledged.
#pragma once

#include "common/rdma/transport.hpp"
#include "efa/queues.hpp"
#include "net/inbox.hpp"

#include <map>
#include <unordered_map>

namespace weft::efa {

class Channel;
struct OwesReceipt;

class Transport final : public rdma::Transport {
public:
    static Result<std::unique_ptr<rdma::Transport>> open(rdma::LinkContext &link_context);

    Transport(rdma::LinkContext &link_context, const Limits &limits);

    std::unique_ptr<rdma::Channel> make_channel(link::ChannelPtr bootstrap) override;
    std::size_t receive(std::span<link::Packet> burst) override;
    void tick(Instant now) override;
    void on_event(const ibv_async_event &event) override;
    void report(StatsRow &row) const override;
    int descriptor() const override { return pair_.completions.descriptor(); }
    Instant arm(Instant now) override;

    // For its channels.

    /// Gives the channel a connection id, and returns the address with that.
    wire::QueueAddress add_channel(Channel &channel);
    void remove_channel(std::uint32_t connection) { channels_.erase(connection); }
    Result<Destination> create_destination(const wire::QueueAddress &peer);

    /// How many more requests the send queue takes.
    std::size_t room() const { return room_; }
    std::size_t longest_piece() const { return limits_.longest_piece; }

    /// Requests are added between these two. If the second fails, none was posted.
    void begin_batch() { queues_->begin_batch(); }
    bool end_batch();
    void add(const Destination &to, rdma::Buffer &packet);
    void add(const Destination &to, rdma::Copy &copy, const rdma::Piece &piece);

    net::Buffers spare_buffers; ///< For packets that come early.
    net::Inbox inbox{spare_buffers};
    List<Channel, OwesReceipt> owe_receipts; ///< Each sends one at the next tick.

private:
    Result<> start();
    Result<> open_queues();
    void refill(std::span<const std::uint32_t> buffers);
    /// False if memory is short, and the packet has to wait.
    bool on_received(const ibv_wc &done, std::uint32_t buffer);

    rdma::LinkContext &link_context_;
    Limits limits_;
    std::size_t room_;
    std::size_t added_ = 0; ///< Requests since begin_batch().

    rdma::Slab buffers_;
    /// A card has few of these, and requests that outlive their channel use them: one for each
    /// host.
    std::map<std::array<std::uint8_t, 16>, Route> routes_;
    QueuePair pair_{};
    std::unique_ptr<Queues> queues_; ///< Null once the card has failed.
    std::string why_not_direct_;
    std::unordered_map<std::uint32_t, Channel *> channels_;
    rdma::CqDrainCounter drain_counter_;
    rdma::CompletionBatch<ibv_wc> batch_;
};

} // namespace weft::efa
