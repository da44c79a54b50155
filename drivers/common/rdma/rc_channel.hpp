// SPDX-License-Identifier: BSD-3-Clause
// A channel on reliable connected queue pairs.
#pragma once

#include "common/rdma/rc_transport.hpp"

namespace weft::rdma {

class RcChannel final : public Channel, public QpUser {
public:
    RcChannel(LinkContext &link_context, RcTransport &transport, link::ChannelPtr control)
        : Channel(link_context, std::move(control)), transport_(transport),
          lanes_(link_context.rails.size())
    {
    }

    bool open_packet(std::size_t length) override;
    void flush() override;
    void resume() override { post_pieces(); }
    void drop_pieces() override;

    link::BlockReason block_reason() const override;

    Activity activity() const override;
    std::uint64_t work_done() const override { return progress(); }
    void unpark() noexcept override;
    void park() noexcept override;

    /// Whether the engine is to have the packet.
    bool on_received(const WorkCompletion &done)
    {
        if (done.status == IBV_WC_SUCCESS) [[likely]]
            return admit(done.length);
        on_error(ibv_wc_status_str(done.status));
        return false;
    }
    void on_work_done(QueuePair &pair, ibv_wc_status status);
    /// One of its queue pairs has failed.
    void on_error(std::string_view what);
    void on_drained();

private:
    /// The most that wait for one doorbell, and the longest run without a signal.
    static constexpr std::uint32_t batch = 16;

    /// How far one side has come in a restart.
    enum class Phase : std::uint8_t { running, draining, parked, reset, joined };

    Result<wire::QueueAddress> prepare() override;
    Result<> join(const wire::QueueAddress &peer) override;
    bool probe() override;
    void stop() override;
    bool on_qp_notice(wire::Notice type, wire::Reader body) override;
    void continue_restart() noexcept override;

    RcRail &first_rail() const { return transport_.rail(0); }

    void seal();
    void post_packets();
    void post_empty_packet();
    void post_packets_again();
    void post(std::span<const WorkRequest> works);
    /// How many packets have gone to post().
    std::uint64_t posted() const { return sealed_ - staged_count_; }
    void complete_packets(std::uint32_t count);
    void on_packets_done();

    bool on_lane_notice(wire::Notice type, const wire::QueueAddress &peer);
    void request_lane(std::size_t rail);
    void accept_lane(const wire::QueueAddress &peer);
    void give_up_copies(std::size_t rail);
    void interrupt_copies();
    void post_pieces();
    void post_pieces(std::size_t rail);
    void on_piece_done(std::size_t rail, ibv_wc_status status);
    bool has_pieces_on_card() const;
    bool is_serving() const;
    void stop_serving();
    /// For one for copies or service, which has no work outstanding.
    void destroy_lane(QueuePair *&pair);

    void begin_restart();
    void say_restart();
    bool on_peer_restart(const wire::Restart &restart);
    bool on_peer_rejoined(std::uint32_t restarts_heard);
    void finish_restart();

    bool has_work() const;
    /// Asks for a turn if it is parked and either side has work, and else stops asking.
    void review_turn() noexcept;
    void continue_stopping();
    void finish_parking();

    RcTransport &transport_;

    QueuePair *packets_ = nullptr;
    List<Buffer> staged_;
    std::uint32_t staged_count_ = 0;
    std::uint64_t completed_ = 0;
    std::uint64_t signals_ = 0; ///< Bit i: packet `completed_ + i` is signalled.
    Phase phase_ = Phase::running;
    Phase peer_phase_ = Phase::running;
    std::uint32_t restarts_said_ = 0;
    std::uint32_t restarts_heard_ = 0;
    wire::QueueAddress peer_{};

    bool wants_room_ = false; ///< The engine asked for a packet while it was parked.
    bool is_to_park_ = false;
    bool said_rest_ = false;
    bool heard_rest_ = false;

    /// What the queue pair for copies needs. Most channels never have one.
    struct Copying {
        /// In the last two the queue pair drains. After a refusal, no piece that fails was done.
        enum class State : std::uint8_t { requested, ready, refused, interrupted };

        QueuePair *pair = nullptr;
        State state = State::requested;
        std::uint32_t oldest = 0;
        std::array<Copy *, max_depth> pieces{}; ///< A ring; they complete in order.
    };
    struct Lanes {
        std::unique_ptr<Copying> copying;
        QueuePair *service = nullptr;
    };
    std::vector<Lanes> lanes_; ///< By rail.
};

} // namespace weft::rdma
