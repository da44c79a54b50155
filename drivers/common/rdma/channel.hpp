// SPDX-License-Identifier: BSD-3-Clause
// What every RDMA channel does, whatever its queues. channel_life.cpp takes it from state to state
// by the notices on its bootstrap channel, and channel_memory.cpp lends memory to the card.
#pragma once

#include "common/rdma/link_context.hpp"

#include <vector>

namespace weft::rdma {

class Channel : public link::Channel,
                public ListNode<HasNotices>,
                public ListNode<Waiting>,
                public ListNode<Ending> {
public:
    enum class State : std::uint8_t {
        dialling, ///< The bootstrap link is connecting.
        offered,
        joined,
        probing,
        passed,
        open,
        declined, ///< The bootstrap link is to take over.
        failing,  ///< Over, but the worker does not know yet.
        over,
    };

    virtual ~Channel();

    bool delivered() const override { return arrived() >= committed(); }
    bool delivered_to_mark() const override { return arrived() >= marked_; }
    void mark() override { marked_ = committed(); }
    void shut_down() override;
    void release() override;

    std::size_t pack_buffer(link::RendezvousId ticket, Segments source,
                            MutableBytes description) override;
    void withdraw(link::RendezvousId ticket) override;
    link::StartedCopy read(Bytes description, Segments target, std::size_t length) override;
    link::MemoryRegistration *register_region(MutableBytes memory, std::uint32_t rights) override;
    link::StartedCopy start_rma(Bytes description, std::uint64_t offset, Segments local,
                                link::Direction direction) override;
    /// For the Copy or StripedCopy that one of those calls has started.
    void take_back(auto &copy)
    {
        --live_copies_;
        destroy(copy);
    }

    void report(StatsRow &row) const override;
    link::BlockReason block_reason() const override;
    Duration silent_for() const override;

    // For the link.

    State state() const { return state_; }
    /// Does what the bootstrap link allows by now, and stays on LinkContext::with_notices if more
    /// is left.
    void flush_notices() noexcept;
    /// Takes a packet from the bootstrap link. Returns what follows the peer's last notice.
    Bytes on_bootstrap_packet(Bytes packet) noexcept;
    /// Whether both sides have said their last notice.
    bool can_fall_back() const
    {
        return state_ == State::declined && peer_declined_ && notice_backlog_.empty();
    }
    /// The bootstrap link's word replaces the card's: it knows more.
    void on_bootstrap_failure(const Error &error) noexcept;
    /// Whether what had arrived before it failed has been returned.
    bool is_ready_to_fail() const { return link_context_.cq_drains >= fails_at_drain_; }
    /// Why it failed or declined.
    const Error &outcome() const { return outcome_; }
    /// Times an outage, and tells the bootstrap link whether the peer's silence counts. `polled` is
    /// the time that counts since the last call.
    void review(Duration polled);

    /// The card has reported an error that trying again cannot cure.
    void on_broken(std::string_view what) noexcept;
    void fail(Status status, std::string_view why) noexcept;
    /// Fails the pieces that a dead card will never complete.
    virtual void drop_pieces() = 0;
    /// Gives the card what it had no room for. For those on LinkContext::waiting.
    virtual void resume() = 0;

    link::ChannelPtr bootstrap;

protected:
    Channel(LinkContext &link_context, link::ChannelPtr control);

    /// Makes what the peer is to send to.
    virtual Result<wire::QueueAddress> prepare() = 0;
    /// After this, the peer's packets are taken.
    virtual Result<> join(const wire::QueueAddress &peer) = 0;
    /// Sends an empty packet. False if there is no room now.
    virtual bool probe() = 0;
    /// Takes no more packets, and lets go of those not yet sent. Pieces still end one by one.
    virtual void stop() = 0;
    /// How many packets count as delivered.
    virtual std::uint64_t arrived() const { return confirmed_; }
    /// One of the notices about queue pairs. False if it is malformed or out of turn.
    virtual bool on_qp_notice(wire::Notice, wire::Reader) { return false; }
    /// Called at each liveness check, for a step of a restart that has failed.
    virtual void continue_restart() noexcept {}

    /// The card did not reach the peer. That is an outage until a further packet is confirmed.
    /// Returns whether to try again; if not, the channel has failed or declined.
    bool on_unreachable(std::string_view what) noexcept;
    /// For when no packet is left to be confirmed.
    void end_outage() { confirmed_at_outage_.reset(); }

    bool is_open() const { return state_ == State::open; }
    void send_notice(wire::Notice type, Bytes body = {}) noexcept;
    void send_notice(wire::Notice type, const wire::Field auto &body)
    {
        send_notice(type, Bytes(std::as_bytes(std::span(&body, 1))));
    }

    /// Opens a packet, with room for the queue's header before it. False if no buffer is to be had.
    bool begin_packet(std::size_t header)
    {
        open_ = link_context_.buffers.take(buffers_held_);
        if (!open_) [[unlikely]]
            return false;
        ++buffers_held_;
        start_ = cursor_ = open_->data + header;
        limit_ = cursor_ + packet_size_;
        return true;
    }

    /// Closes and numbers the open packet. Null if there is none or, unless `even_empty`, nothing
    /// was written to it.
    Buffer *end_packet(bool even_empty = false)
    {
        Buffer *packet = std::exchange(open_, nullptr);
        const std::byte *end = std::exchange(cursor_, nullptr);
        limit_ = nullptr;
        if (!packet)
            return nullptr;
        if (end == start_ && !even_empty) {
            give_back(*packet);
            return nullptr;
        }
        packet->length = static_cast<std::uint32_t>(end - packet->data);
        packet->number = sealed_++;
        written_ = sealed_;
        return packet;
    }

    void give_back(Buffer &buffer)
    {
        --buffers_held_;
        link_context_.buffers.give_back(buffer);
    }

    /// The first `count` packets are with the peer.
    void on_confirmed(std::uint64_t count)
    {
        confirmed_ = std::max(confirmed_, count);
        if (state_ == State::probing && count != 0) [[unlikely]]
            on_probe_passed();
    }

    /// Counts the next packet in order. False if the engine is not to have it.
    bool admit(std::size_t length)
    {
        ++received_;
        if (state_ == State::passed && length != 0) [[unlikely]]
            state_ = State::open; // It has overtaken the peer's notice.
        return length != 0 && (is_open() || state_ == State::failing);
    }

    /// Hands the card's word on one piece to its copy.
    void on_piece(Copy &copy, bool succeeded)
    {
        pieces_done_ += succeeded ? 1 : 0;
        copy.on_piece(succeeded);
    }
    void abandon_copies();
    /// Copies leave out that rail for a while. Without the first, there are none.
    void avoid_rail(std::size_t rail);
    void use_first_rail_again() { avoided_rails_ &= 0xfe; }
    /// It goes up whenever the card has done something for this channel.
    std::uint64_t progress() const { return confirmed_ + received_ + pieces_done_; }

    LinkContext &link_context_;
    std::uint64_t sealed_ = 0; ///< Packets, the empty ones too.
    std::uint64_t received_ = 0;
    std::uint64_t received_by_peer_ = 0; ///< By its worker's word, not its card's.
    std::size_t buffers_held_ = 0;
    std::uint8_t abilities_ = 0; ///< Those of wire::QueueAddress that both cards have.
    List<Copy> copies_;          ///< With pieces to post.

private:
    /// How many packets must be confirmed for all that the engine has written.
    std::uint64_t committed() const { return open_ && cursor_ != start_ ? sealed_ + 1 : written_; }

    bool is_in_outage() const { return confirmed_at_outage_ == confirmed_; }
    Duration outage_limit() const;

    void offer();
    void write_notice_backlog();
    void run_out_of_memory() noexcept { fail(WEFT_ERR_RESOURCE, "memory ran out; free some"); }
    /// False if the notice is malformed or out of turn.
    bool on_notice(wire::Notice type, wire::Reader body);
    void on_offer(const wire::QueueAddress &peer);
    void on_probe_passed();
    void decline(std::string why);
    void halt();
    link::StartedCopy start_copy(Bytes description, std::uint64_t offset, Segments local,
                                 std::size_t length, link::Direction direction);
    // These two add to `copies_`, or return null.
    Copy *add_copy(std::size_t rail, const Extents &remote, Segments local, std::size_t length,
                   link::Direction direction);
    StripedCopy *add_stripes(Bytes description, std::uint64_t offset, const weft_segment &local,
                             link::Direction direction);
    void destroy(Copy &copy);
    void destroy(StripedCopy &copy);

    State state_ = State::dialling;
    Buffer *open_ = nullptr;
    const std::byte *start_ = nullptr;
    std::uint64_t written_ = 0;
    std::uint64_t confirmed_ = 0;
    std::uint64_t marked_ = 0;
    List<ExposedSendBuffer> exposed_; ///< By ticket.
    std::size_t live_copies_ = 0;
    std::uint64_t pieces_done_ = 0;
    std::uint64_t brought_at_review_ = 0;
    std::optional<std::uint64_t> confirmed_at_outage_;
    Duration outage_{}; ///< How long the last one has lasted.

    std::uint8_t rails_ = 1;         ///< How many both sides have.
    std::uint8_t avoided_rails_ = 0; ///< A bit for each.
    Duration avoid_rails_for_{};

    wire::QueueAddress offered_{};
    std::vector<std::byte> notice_backlog_; ///< Those that the bootstrap link has had no room for.
    bool peer_passed_ = false;
    bool peer_declined_ = false;
    bool is_broken_ = false;
    std::uint64_t fails_at_drain_ = 0;
    Error outcome_{WEFT_OK, {}};
};

} // namespace weft::rdma
