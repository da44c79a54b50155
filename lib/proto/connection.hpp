// SPDX-License-Identifier: BSD-3-Clause
// The protocol state between one endpoint and one peer, over one channel.
#pragma once

#include "link/driver.hpp"
#include "proto/scope.hpp"

#include <unordered_map>

namespace weft::proto {

struct SentCounts {
    std::uint64_t eager = 0;
    std::uint64_t segmented = 0;
    std::uint64_t read = 0;
    std::uint64_t granted = 0;
    std::uint64_t rma = 0;
    std::uint64_t atomics = 0;

    /// Those that were reported complete without word from the receiver.
    std::uint64_t unanswered() const { return eager + segmented + granted; }
};

/// For reports. An eager message that finds credit, room and its receive touches none of them.
struct Incidents {
    std::uint64_t received_segmented = 0;
    std::uint64_t received_announced = 0;
    std::uint64_t unexpected = 0;
    std::uint64_t unexpected_bytes = 0;
    std::uint64_t credit_stalls = 0;
    std::uint64_t credit_refusals = 0;
    std::uint64_t announced_for_credit = 0;
    std::uint64_t link_stalls = 0;
    std::uint64_t tries_again = 0;
    std::int64_t held = 0; ///< Messages that wait for a receive now.
};

/// Each number is a SentCounts::unanswered().
struct Confirmations {
    std::uint64_t wanted = 0;
    std::uint64_t asked = 0;
    std::uint64_t answered = 0;
    std::optional<std::uint64_t> owed; ///< To the peer.
};

/// What a peer has said of one of its regions.
struct Location {
    link::Bounds bounds;
    std::vector<std::byte> description; ///< Empty if only messages reach it.
};

struct Locations {
    std::unordered_map<std::uint64_t, Location> known; ///< By key.
    std::optional<std::uint64_t> asked;
    std::optional<std::uint64_t> owed; ///< To the peer.
};

/// A receiver that keeps up would otherwise hold the sender in one poll for a whole transfer.
inline constexpr std::size_t max_bytes_per_poll = std::size_t{256} << 10;

struct Connection : ListNode<Engine::TransmittingTag>,
                    ListNode<Engine::RefusedTag>,
                    ListNode<Engine::EndingTag>,
                    ListNode<Engine::LendingTag>,
                    ListNode<Scope> {
    /// It is of no use before use().
    Connection(Scope &owner, PeerId remote) : scope(owner), engine(owner.engine), peer(remote)
    {
        for (std::size_t at = 0; at < wire::currencies; ++at)
            balances[at].available = loans[at].window = loans[at].outstanding =
                wire::opening_credit[at];
    }

    /// Any earlier channel has passed no packet.
    void use(link::ChannelPtr opened, const char *driver_name, const link::Thresholds &limits)
    {
        channel = std::move(opened);
        channel->user = this;
        eager_below = std::min(limits.eager_limit + 1, limits.rendezvous_from);
        short_below = std::min(eager_below, wire::longest_short + 1);
        thresholds = limits;
        driver = driver_name;
    }

    static Connection &of(const link::Channel &from)
    {
        return *static_cast<Connection *>(from.user);
    }

    bool failed() const { return status != WEFT_OK; }

    /// Whether an operation that has left the backlog is yet to complete.
    bool has_outstanding() const
    {
        return !awaiting.empty() || !streaming.empty() || !confirming.empty() ||
               !accessing.empty() || !offloaded.empty();
    }

    Balance &balance(wire::Currency currency) { return balances[std::size_t(currency)]; }
    Loan &loan(wire::Currency currency) { return loans[std::size_t(currency)]; }

    /// Has the transmit stage visit it until all is written and flushed.
    void wake()
    {
        if (!failed())
            engine.transmitting.include(*this);
    }

    /// Notes what the peer spent on a message. False if the connection failed over it.
    bool charge(wire::Currency currency, std::int64_t cost)
    {
        ++received;
        Loan &lent = loan(currency);
        lent.outstanding -= cost;
        return lent.outstanding * 2 >= lent.window || replenish(*this, currency);
    }

    bool make_room(std::size_t length) const
    {
        return channel->room().size() >= length || channel->open_packet(length);
    }

    /// Adds a frame to the open packet, which has room for it. The caller fills the tail.
    template <typename Frame>
    Room append(const wire::Label *label, const Frame &frame, std::size_t tail) const
    {
        std::byte *at = channel->room().data();
        channel->commit(wire::head_size<Frame>(label) + tail);
        return wire::write_head(at, label, frame, tail);
    }

    /// Writes a small frame. False if the link has no room.
    template <typename Frame>
    bool write(const Frame &frame, Bytes tail = {}, const wire::Label *label = nullptr) const
    {
        if (!make_room(wire::head_size<Frame>(label) + tail.size()))
            return false;
        copy_bytes(append(label, frame, tail.size()).data(), tail.data(), tail.size());
        return true;
    }

    /// Writes a frame with as much of the bytes from `offset` to `end` as fills a packet.
    template <typename Frame>
    bool write_payload(const wire::Label *label, const Frame &frame, Segments from,
                       std::size_t &offset, std::size_t end, std::size_t trailer = 0) const
    {
        // A full packet is worth waiting for; the rest of an open one is worth using.
        const std::size_t head = wire::head_size<Frame>(label) + trailer;
        const std::size_t left = end - offset;
        if (!make_room(std::min(head + left, channel->packet_size() / 2)))
            return false;
        const std::size_t room = std::min(channel->room().size(), wire::max_frame_size);
        const std::size_t length = std::min(left, room - head);
        gather(append(label, frame, length), from, offset);
        offset += length;
        return true;
    }

    link::ChannelPtr channel; ///< Null once a failed connection has been wound up.
    Scope &scope;
    Engine &engine;
    PeerId peer;
    std::size_t eager_below = 0;
    std::size_t short_below = 0;
    Status status = WEFT_OK;
    std::array<Balance, wire::currencies> balances{};
    std::array<Loan, wire::currencies> loans{};
    SentCounts sent;
    std::uint64_t received = 0;

    List<Outgoing, Operation> backlog; ///< Not yet begun, in order; the first may be in segments.
    std::size_t backlog_length = 0;
    List<Send, Operation> awaiting;   ///< Announced; the receiver moves next.
    List<Send, Operation> streaming;  ///< With granted bytes to write.
    List<Send, Operation> confirming; ///< All sent, and waiting for word of that.
    Confirmations confirmations;
    std::uint64_t failures = 0; ///< Of operations that every fence in the backlog follows.
    bool is_unread = false;     ///< The peer reads no more messages, so none is written.
    bool held_back = false;     ///< An inject found the link full since the last review.
    bool peeked = false;        ///< A peek has missed the peer's message since then.
    std::size_t turn = 0;       ///< Of the transmit stage's writers.
    std::uint64_t next_transfer = 0;
    std::uint64_t marked = 0; ///< sent.unanswered() when the channel was last marked.

    std::size_t segments_due = 0;             ///< Bytes still to come of a segmented message.
    Message *assembling = nullptr;            ///< That message, unless it was discarded.
    List<Receive, Operation> receiving;       ///< Matched, with bytes on their way.
    List<Message, match::Unexpected> unread;  ///< Matched, and waiting for the driver to read them.
    List<Message, match::Unexpected> replies; ///< With a Grant or Finish to write.

    List<Message, match::Unexpected> unlent; ///< For a buffered receive, in order.
    bool sampling = false;                   ///< The one before those is being fetched.

    List<Access, Operation> accessing; ///< Ours, until they are answered, in order.
    std::int64_t accessing_cost = 0;
    std::size_t atomics_out = 0;   ///< Those of them that the peer is to apply.
    Service *serving = nullptr;    ///< The peer's access whose bytes are coming.
    List<Service, Service> served; ///< Those before it, until they are answered.
    std::int64_t served_cost = 0;

    List<Access, Operation> offloaded; ///< Ours, while the card does them.
    Locations locations;

    bool owes_event = false;
    bool is_silent = false;       ///< A warning has said so.
    std::size_t jobs = 0;         ///< In the rendezvous stage.
    std::size_t reassembling = 0; ///< Jobs in that stage.
    std::size_t messages = 0;     ///< Records that point here. Unexpected ones outlive the channel.
    link::Thresholds thresholds{};
    const char *driver = "";
    const char *why = ""; ///< As in weft_path.

    Incidents incidents;
    std::uint64_t serial = 0; ///< Among its worker's.
    std::uint64_t traffic_at_review = 0;
    Instant active_at; ///< The last review at which that had changed.
};

} // namespace weft::proto
