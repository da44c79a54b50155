// SPDX-License-Identifier: BSD-3-Clause
// A channel on reliable connected queue pairs.
#pragma once

#include "common/rdma/rc_transport.hpp"

namespace weft::rdma {

class RcChannel final : public Channel {
public:
    RcChannel(LinkContext &link_context, RcTransport &transport, link::ChannelPtr control)
        : Channel(link_context, std::move(control)), transport_(transport)
    {
    }

    bool open_packet(std::size_t length) override;
    void flush() override;
    void resume() override { post_pieces(); }
    void drop_pieces() override;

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
    enum class Phase : std::uint8_t { running, draining, reset, joined };

    Result<wire::QueueAddress> prepare() override;
    Result<> join(const wire::QueueAddress &peer) override;
    bool probe() override;
    void stop() override;
    void on_qp_notice(wire::Notice type, const std::optional<wire::QueueAddress> &peer) override;
    bool on_peer_restart(const wire::Restart &restart) override;
    bool on_peer_rejoined() override;
    void continue_restart() noexcept override;

    void seal();
    void post_packets();
    void post_empty_packet();
    void post_packets_again();
    void post(std::span<const WorkRequest> works);
    /// How many packets have gone to post().
    std::uint64_t posted() const { return sealed_ - staged_count_; }
    void complete_packets(std::uint32_t count);
    void on_packets_done();

    void request_rma_qp();
    void accept_rma_qp(const wire::QueueAddress &peer);
    void give_up_copies();
    void interrupt_copies();
    void post_pieces();
    void on_piece_done(ibv_wc_status status);
    void retire(QueuePair *&pair);

    void begin_restart();
    void finish_restart();

    RcTransport &transport_;

    QueuePair *packets_ = nullptr;
    List<Buffer> staged_;
    std::uint32_t staged_count_ = 0;
    std::uint64_t completed_ = 0;
    std::uint64_t signals_ = 0; ///< Bit i: packet `completed_ + i` is signalled.
    Phase phase_ = Phase::running;
    Phase peer_phase_ = Phase::running;
    wire::QueueAddress peer_{};

    /// What the queue pair for copies needs. Most channels never have one.
    struct Copying {
        /// In the last two the queue pair drains. After a refusal, no piece that fails was done.
        enum class State : std::uint8_t { requested, ready, refused, interrupted };

        QueuePair *pair = nullptr;
        State state = State::requested;
        std::uint32_t oldest = 0;
        std::array<Copy *, SendQueue::depth> pieces{}; ///< A ring; they complete in order.
    };
    std::unique_ptr<Copying> copying_;
    QueuePair *service_ = nullptr;
};

} // namespace weft::rdma
