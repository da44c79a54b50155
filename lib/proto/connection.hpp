// SPDX-License-Identifier: BSD-3-Clause
// The protocol state between one endpoint and one peer, over one channel.
#pragma once

#include "link/driver.hpp"
#include "proto/scope.hpp"

namespace weft::proto {

struct SentCounts {
    std::uint64_t eager = 0;
    std::uint64_t segmented = 0;
    std::uint64_t read = 0;
    std::uint64_t granted = 0;

    /// Those that were reported complete without word from the receiver.
    std::uint64_t unanswered() const { return eager + segmented + granted; }
};

struct Connection : ListNode<Engine::TransmittingTag>,
                    ListNode<Engine::RefusedTag>,
                    ListNode<Engine::EndingTag>,
                    ListNode<Scope> {
    Connection(Scope &owner, PeerId remote, link::ChannelPtr opened, const char *driver_name,
               const link::Thresholds &limits)
        : channel(std::move(opened)), scope(owner), engine(owner.engine), peer(remote),
          eager_below(std::min(limits.eager_limit + 1, limits.rendezvous_from)), thresholds(limits),
          driver(driver_name)
    {
        channel->user = this;
        for (std::size_t at = 0; at < wire::currencies; ++at)
            balances[at].available = loans[at].window = loans[at].outstanding =
                wire::opening_credit[at];
    }

    static Connection &of(const link::Channel &from)
    {
        return *static_cast<Connection *>(from.user);
    }

    bool failed() const { return status != WEFT_OK; }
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

    /// Writes a frame with as much of the send's next bytes, up to `end`, as fills a packet.
    template <typename Frame>
    bool write_payload(const wire::Label *label, const Frame &frame, Send &send,
                       std::size_t end) const
    {
        // A full packet is worth waiting for; the rest of an open one is worth using.
        const std::size_t head = wire::head_size<Frame>(label);
        const std::size_t left = end - send.sent;
        if (!make_room(std::min(head + left, channel->packet_size() / 2)))
            return false;
        const std::size_t room = std::min(channel->room().size(), wire::max_frame_size);
        const std::size_t length = std::min(left, room - head);
        gather(append(label, frame, length), send.buffer.segments(), send.sent);
        send.sent += length;
        return true;
    }

    link::ChannelPtr channel; ///< Null once a failed connection has been wound up.
    Scope &scope;
    Engine &engine;
    PeerId peer;
    std::size_t eager_below;
    Status status = WEFT_OK;
    std::array<Balance, wire::currencies> balances{};
    std::array<Loan, wire::currencies> loans{};
    SentCounts sent;

    List<Send, Operation> backlog; ///< Not yet begun, in order; the first may be in segments.
    std::size_t backlog_length = 0;
    List<Send, Operation> awaiting;  ///< Announced; the receiver moves next.
    List<Send, Operation> streaming; ///< With granted bytes to write.
    std::uint64_t next_transfer = 0;
    std::uint64_t marked = 0; ///< sent.unanswered() when the channel was last marked.

    std::size_t segments_due = 0;             ///< Bytes still to come of a segmented message.
    Message *assembling = nullptr;            ///< That message, unless it was discarded.
    List<Receive, Operation> receiving;       ///< Matched, with bytes on their way.
    List<Message, match::Unexpected> unread;  ///< Matched, and waiting for the driver to read them.
    List<Message, match::Unexpected> replies; ///< With a Grant or Finish to write.

    std::size_t jobs = 0;     ///< In the stages.
    std::size_t messages = 0; ///< Records that point here. Unexpected ones outlive the channel.
    link::Thresholds thresholds;
    const char *driver;
};

} // namespace weft::proto
