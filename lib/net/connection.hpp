// SPDX-License-Identifier: BSD-3-Clause
// One channel: its keys, its data in both directions, and its paths. Handshake sets it up.
#pragma once

#include "link/silence.hpp"
#include "net/flood.hpp"
#include "net/packet_opener.hpp"
#include "net/path_finder.hpp"

namespace weft::net {

/// How long the true peer has to contradict an answer that may not be its own.
inline constexpr Duration answer_grace = std::chrono::milliseconds(250);

/// What the handshake keeps until the peer has answered.
struct Attempt {
    Address wanted;
    Instant began;
    std::vector<Contact> contacts = {}; ///< Listed once the first has not answered at once.
    std::uint32_t contacts_as_of = 0;   ///< As PortSet::changes.
    FourTuple offered_at = {};          ///< Where its first join went.
    wire::Tag cookie{};
    std::optional<Noise> noise = {};
    std::vector<std::byte> first_message = {};
    std::optional<Error> refusal = {}; ///< One that could have been forged.
    /// From when a challenge counts that was not made at the dialled address.
    std::optional<Instant> trusts_forwarding_from = {};
};

/// What the two offers come to.
struct Agreement {
    wire::Offer peer;
    FourTuple tuple;
    PacketProtection protection;
    bool is_peer_behind_nat = false; ///< Only the side that got the join can tell.
};

class Connection final : public link::Channel,
                         public ListNode<Due>,
                         public ListNode<Timed>,
                         public ListNode<Paused>,
                         public ListNode<Ending> {
public:
    enum class State : std::uint8_t {
        resolving, ///< It asks which worker has the address.
        joining,   ///< It knows, and has sent its offer.
        established,
        failing, ///< Over, but the worker does not know yet.
        closing, ///< Shut down here, and repeating that to the peer.
        over,
    };

    struct Origin {
        wire::ConnectionId id;
        EndpointIndex local;
        EndpointIndex remote;
        FourTuple tuple;
        std::uint32_t first_sequence;
        std::uint16_t max_datagram; ///< On this side's first hop.
    };

    Connection(LinkState &link, const Origin &from);
    ~Connection();

    bool open_packet(std::size_t length) override;
    std::uint64_t lend(Bytes head, Bytes tail) override;
    void flush() override;
    bool delivered() const override { return session_.queue.empty() && open_length() == 0; }
    bool delivered_to_mark() const override { return session_.queue.acked() >= marked_; }
    void mark() override { marked_ = session_.queue.end() + (open_length() == 0 ? 0 : 1); }
    void shut_down() override;
    void release() override;
    void set_close_code(std::uint32_t code) override { close_code_ = code; }
    std::uint32_t peer_close_code() const override { return peer_close_code_; }
    bool peer_negotiates() const override { return peer_negotiates_; }
    void report(StatsRow &row) const override;
    link::BlockReason block_reason() const override;
    std::vector<link::PathInfo> paths() const override;
    const char *partner_driver() const override;
    Duration silent_for() const override
    {
        return has_heard_peer() ? silence_.lasted() : Duration{};
    }

    State state() const { return state_; }
    bool is_connecting() const { return state_ <= State::joining; }
    /// Of the handshake's path.
    const FourTuple &tuple() const { return session_.paths.first().tuple; }
    wire::ConnectionId peers_id() const { return session_.peer; }

    // For the handshake.
    /// Sends a hello, or else a join, until it is answered: to `to`, and soon to the other
    /// contacts.
    void greet(State state, std::vector<std::byte> greeting, const FourTuple &to);
    bool has_greeted(const FourTuple &at) const;
    /// Whether the present greeting has gone unanswered for so long that another way may be better.
    bool is_greeting_overdue() const;
    /// Takes the memory for finding further paths, on the side that has got a welcome.
    void prepare_paths(const wire::Offer &peer, const FourTuple &first, std::uint16_t port)
    {
        finder_.start(peer, first, port);
    }
    /// `welcome` is empty on the side that got one.
    void establish(Agreement agreement, std::vector<std::byte> welcome) noexcept;
    /// Sends the greeting again, unless the peer is known to have it.
    void repeat_greeting(const FourTuple &to);
    /// Fails with Attempt::refusal soon, unless the peer proves the job key first.
    void expect_refusal(Error refusal);
    void forget_refusal();
    /// Notes the likely cause, in case the peer stays silent. `text` is a literal.
    void suspect(std::string_view text) { suspicion_ = text; }

    // For the link.
    void on_packet(const wire::PacketHeader &header, const Arrival &arrival, Instant now);
    /// The counter of a reset that is dropped; null if it is taken.
    std::uint64_t Counters::Drops::*on_reset(const FourTuple &from, const wire::Tag &token);
    /// The path on which a packet with that header has just gone there. Null if there is none.
    Path *sender_of(const wire::PacketHeader &quoted, const FourTuple &to) const;
    /// Nothing listens at the path's end. The connection fails soon, unless the peer is heard from.
    void on_closed(Path &path, Instant now);
    void on_too_big(Path &path, std::size_t fits);
    /// The peer no longer has this connection; `evidence` says how we know.
    void on_gone(std::string_view evidence);
    void fail(Error error);
    /// For a failing connection. Until it is shut down, no other takes its place.
    Error take_failure();

    /// Sends what is due after a burst of arrivals.
    void serve(Instant now);
    /// Whether serving it again now would send nothing.
    bool is_held_up() const
    {
        return session_.paths.find_if([](const Path &path) { return path.timers.is_port_full; });
    }
    void on_deadline(Instant now);
    Instant deadline() const
    {
        Instant first = std::min(repeat_at_, fails_at_);
        for (const Path &path : session_.paths.all())
            first = std::min(first, path.deadline());
        return first;
    }
    /// Called several times a second. `polled` is how much of that time the worker was polling.
    void check_liveness(Duration polled, Instant now);

    const Origin origin;
    std::unique_ptr<Attempt> attempt; ///< Of one that this side began, while it is connecting.
    bool was_dialled = false;

private:
    std::size_t open_length() const
    {
        return open_ ? static_cast<std::size_t>(cursor_ - open_->data()) : 0;
    }
    /// A buffer for the next packet, or null if there is no room for one now.
    Buffer *take_buffer(std::size_t capacity);
    void seal();
    void transmit(Instant now);
    void adopt_mtu()
    {
        packet_size_ = session_.paths.datagram_size() - session_.protection.overhead();
    }
    /// Call it after any deadline may have come nearer.
    void schedule();

    /// For a packet that comes before the connection is established, or after it has failed.
    void on_untimely(const wire::PacketHeader &header, const FourTuple &from, Instant now);
    /// For the first authentic packet of a path that the peer has opened. Null if it leads nowhere.
    Path *accept_path(Path *unused, const wire::PacketHeader &header, const FourTuple &from,
                      Instant now);
    void on_while_closing(Path &path, const wire::PacketHeader &header, const FourTuple &from);
    void on_authentic(Path &path, const wire::PacketHeader &header, std::uint64_t number,
                      const OpenedPacket &packet, const Arrival &arrival, Instant now);
    bool is_at(const Path &path, const FourTuple &from) const;
    /// For a packet that is neither data nor an ack.
    void on_control(Path &path, const wire::PacketHeader &header, const OpenedPacket &packet,
                    const Arrival &arrival, Instant now);
    /// False if it acknowledges what was never sent.
    bool on_receipt(Path &path, const wire::PacketHeader &header, const OpenedPacket &packet,
                    Instant now);
    /// False if the data was not taken, and so must not be acknowledged.
    bool on_data(Path &path, const wire::PacketHeader &header, const OpenedPacket &packet,
                 Instant now);
    void count_drop(std::uint64_t Counters::Drops::*cause)
    {
        ++(dropped_.*cause);
        ++(link_.counters.dropped.*cause);
    }

    /// Whether the peer is known to be there, so that silence means that it is slow.
    bool has_heard_peer() const;
    void time_greeting();
    void repeat(Instant now);
    void greet_other_contacts(Instant now);
    void repeat_close(Instant now);
    void review_paths(Instant now);
    void keep_streams(Instant now);
    /// Empty if a closed port on that path says nothing of the peer.
    std::optional<Duration> grace_for(const Path &closed, Instant now) const;
    void check_silence(Duration polled, Instant now);
    void give_up(Duration timeout);
    void stop_traffic();
    void end();

    LinkState &link_;
    State state_ = State::resolving;
    Buffer *open_ = nullptr;
    bool flush_owed_ = false; ///< The open packet was flushed, but goes on filling until it can go.
    bool had_turn_ = false;   ///< It has sent a full batch in this poll.
    bool is_writing_ = false; ///< The engine is in the middle of writing, so more is to follow.
    bool released_ = false;
    bool peer_negotiates_ = false;
    bool is_behind_nat_ = false;
    bool is_peer_behind_nat_ = false;
    std::uint64_t marked_ = 0;
    std::uint64_t lent_until_ = 0; ///< The engine is to hear of acknowledgements up to here.
    FloodDetector flood_;
    Session session_;
    Transmitter transmitter_{session_};
    PathMonitor monitor_{session_, transmitter_};
    PathFinder finder_{session_, monitor_};

    std::vector<std::byte> greeting_;
    Instant greeted_at_;
    Instant repeat_at_ = Instant::max(); ///< Of a greeting or a close.
    unsigned repeats_ = 0;

    link::Silence silence_;
    /// After a refusal or an ICMP error, which could be forged. An authentic packet cancels it.
    Instant fails_at_ = Instant::max();
    Instant lacks_buffer_since_ = Instant::max();
    Instant heard_at_;
    Instant kept_alive_at_;
    Instant active_at_; ///< When a review last found that data had gone either way.
    std::uint32_t traffic_seen_ = 0;
    Duration since_mtu_search_{};
    std::string_view suspicion_;
    std::uint32_t close_code_ = 0;
    std::uint32_t peer_close_code_ = 0;
    Error failure_{WEFT_OK, {}};
    Counters::Drops dropped_;
};

} // namespace weft::net
