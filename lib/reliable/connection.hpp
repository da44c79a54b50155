// SPDX-License-Identifier: BSD-3-Clause
// One channel. connection_send.cpp and connection_receive.cpp move its packets, and
// connection_life.cpp takes it from state to state. reports.cpp describes it.
#pragma once

#include "link/silence.hpp"
#include "reliable/hub.hpp"
#include "reliable/path_mtu.hpp"
#include "reliable/receive_window.hpp"
#include "reliable/send_window.hpp"

namespace weft::reliable {

/// The two endpoints that a connection joins.
struct Pair {
    Ip ip;
    std::uint16_t port = 0;
    EndpointIndex remote{};
    EndpointIndex local{};

    Address address() const { return {.host = {}, .ip = ip, .port = port, .context = remote}; }
    auto operator<=>(const Pair &) const = default;
};

class Connection final : public link::Channel,
                         public ListNode<Due>,
                         public ListNode<Timed>,
                         public ListNode<Ending> {
public:
    enum class State : std::uint8_t {
        connecting,
        established,
        failing, ///< Over, but the worker does not know yet.
        closing, ///< Shut down here, and repeating that to the peer.
        over,
    };

    Connection(Hub &hub, const Pair &pair, const Path &path, const wire::Offer &offer);
    ~Connection();

    bool open_packet(std::size_t length) override;
    void flush() override;
    bool delivered() const override { return send_.empty() && open_length() == 0; }
    bool delivered_to_mark() const override { return !marked_; }
    void mark() override;
    void shut_down() override;
    void release() override;
    void set_close_code(std::uint32_t word) override { own_word_ = word; }
    std::uint32_t peer_close_code() const override { return peers_word_; }
    bool peer_negotiates() const override
    {
        return (peer_.features & wire::Offer::negotiates) != 0;
    }

    void report(StatsRow &row) const override;
    link::BlockReason block_reason() const override;
    Duration silent_for() const override
    {
        return has_heard_peer() ? silence_.lasted() : Duration{};
    }

    State state() const { return state_; }
    const Pair &pair() const { return pair_; }
    const Path &path() const { return path_; }
    const wire::Offer &offer() const { return offer_; }
    const wire::Offer &peer() const { return peer_; }
    bool comes_from_peer(const Path &from) const
    {
        return from.port == path_.port && from.remote == path_.remote;
    }

    /// Sends this hello or join, from `local`, until it is answered.
    void greet(const wire::Greeting &greeting, const Ip &local);
    const wire::Greeting &greeting() const { return greeting_; }
    void establish(const wire::Offer &peer, const Path &path);
    /// Notes the likely cause, in case the peer stays silent. `text` is a literal.
    void suspect(std::string_view text) { suspicion_ = text; }
    void fail(Error error);
    /// For a failing connection. Until it is shut down, no other takes its place.
    Error take_failure();

    void on_packet(const wire::PacketHeader &header, Bytes payload, Instant now);
    void count_drop(std::uint64_t Counters::Drops::*cause)
    {
        ++(dropped_.*cause);
        ++(hub_.counters.dropped.*cause);
    }
    /// The peer has no such connection, or no such port; `evidence` says how we know.
    void on_gone(std::string_view evidence);
    void on_too_big(std::size_t fits);

    /// Sends what is due after a burst of arrivals.
    void serve(Instant now);
    /// Whether serving it again now would send nothing.
    bool is_held_up(Instant now) const
    {
        return port_full_ || (now < send_.resting_until() && !ack_now_);
    }
    void on_deadline(Instant now);
    Instant deadline() const { return std::min({ack_at_, loss_at_, resume_at_, retry_at_}); }
    /// Called several times a second. `polled` is how much of that time the worker was polling.
    void check_liveness(Duration polled, Instant now);

private:
    /// A receiver acknowledges at once when it has this many packets.
    static constexpr std::uint32_t ack_every = 64;
    /// As many full Ethernet frames as one segmentation offload takes.
    static constexpr std::size_t batch_size = 44;

    std::size_t open_length() const
    {
        return open_ ? static_cast<std::size_t>(cursor_ - open_->data()) - header_size : 0;
    }
    bool make_way();
    void seal();
    void transmit(Instant now);
    std::size_t send_batch(std::span<Buffer *> batch, Instant &now);
    bool send_alone(Buffer &packet, Instant now);
    bool wants_prompt_ack(std::size_t batch, Instant now) const;
    void note_sent(Buffer &packet, Instant now);
    void send_probe(std::size_t length);
    void send_mtu_probe();
    void send_tail_probe(Instant now);
    void await_ack(Instant now);
    wire::PacketHeader make_header(wire::PacketType type) const;
    void adopt_mtu() { packet_size_ = mtu_.size() - header_size; }

    void on_receipt(const wire::PacketHeader &header, Bytes payload, Instant now);
    void on_data(const wire::PacketHeader &header, Bytes payload, Instant now);
    void detect_losses(Instant now);
    void send_ack();
    void note_ack_sent();

    void on_untimely_packet(const wire::PacketHeader &header);
    /// Whether the peer is known to be there, so that silence means that it is slow.
    bool has_heard_peer() const;
    void keep_alive(Instant now);
    void time_greeting();
    void repeat_greeting(Instant now);
    void repeat_close(Instant now);
    void give_up(Duration timeout);
    void stop_traffic();
    void end();
    void set_deadline(Instant &which, Instant when);

    static constexpr std::size_t header_size = sizeof(wire::PacketHeader);

    Hub &hub_;
    Path path_;
    State state_ = State::connecting;
    std::uint8_t header_flags_ = 0;
    bool released_ = false;

    Buffer *open_ = nullptr;
    bool flush_owed_ = false; ///< The open packet was flushed, but goes on filling until it can go.
    bool port_full_ = false;
    bool had_turn_ = false; ///< It has sent a full batch in this poll.
    SendWindow send_;
    /// The last packet before the mark, until it is acknowledged.
    std::optional<std::uint32_t> marked_;
    PathMtu mtu_;

    ReceiveWindow receive_;
    Instant data_came_at_ = Instant::min();
    std::uint32_t unacknowledged_ = 0;
    std::uint32_t longest_probe_ = 0; ///< Of those not answered yet.
    std::uint16_t echo_ = 0;
    bool ack_now_ = false;

    Instant ack_at_ = Instant::max();
    Instant loss_at_ = Instant::max();
    Instant resume_at_ = Instant::max();
    Instant retry_at_ = Instant::max(); ///< Of a greeting, a tail probe or a close.
    unsigned retries_ = 0;

    link::Silence silence_;
    Instant lacks_buffer_since_ = Instant::max();
    Instant heard_at_;
    Instant kept_alive_at_;
    Duration since_mtu_search_{};
    std::string_view suspicion_;

    Pair pair_;
    wire::Offer offer_;
    wire::Offer peer_{};
    wire::Greeting greeting_{};
    Instant greeted_at_;
    std::uint32_t own_word_ = 0;
    std::uint32_t peers_word_ = 0;
    Error failure_{WEFT_OK, {}};

    std::uint64_t retransmitted_ = 0;
    Counters::Drops dropped_;
};

inline void Connection::set_deadline(Instant &which, Instant when)
{
    which = when;
    hub_.earliest = std::min(hub_.earliest, when);
    hub_.timed.include(*this);
}

} // namespace weft::reliable
