// SPDX-License-Identifier: BSD-3-Clause
// The records of work in progress. Each is one block of the worker's pool. Members without an
// initialiser are set by the protocol that needs them: a small message touches few.
#pragma once

#include "match/posted_queue.hpp"
#include "match/unexpected_queue.hpp"
#include "proto/bounce_buffer.hpp"
#include "wire/frame.hpp"

namespace weft::proto {

class MatchScope;
class PageList;
struct Claim;
struct Connection;
struct ListAccess;
struct ListResponse;
struct Message;
struct MultiReceive;
struct Completions;

/// A user's buffer. The segments of a vector are copied into a block of their own.
class UserBuffer {
public:
    void set(void *base, std::size_t length)
    {
        whole_ = {base, length};
        count_ = 0;
    }

    /// `block` holds two segments or more.
    void set_vector(std::span<weft_segment> block)
    {
        whole_ = {block.data(), total_length(block)};
        count_ = static_cast<std::int8_t>(block.size());
    }

    /// For a receive. It then has no segments, and its start is the consumer.
    void set_consumer(ByteConsumer &consumer, std::size_t length)
    {
        whole_ = {&consumer, length};
        count_ = is_consumer;
    }

    /// The same for a send.
    void set_producer(ByteProducer &producer, std::size_t length)
    {
        whole_ = {&producer, length};
        count_ = is_producer;
    }

    ByteProducer *producer() const
    {
        return count_ == is_producer ? static_cast<ByteProducer *>(whole_.base) : nullptr;
    }

    ByteConsumer *consumer() const
    {
        return count_ == is_consumer ? static_cast<ByteConsumer *>(whole_.base) : nullptr;
    }

    /// The block, or null.
    weft_segment *vector() const
    {
        return count_ > 0 ? static_cast<weft_segment *>(whole_.base) : nullptr;
    }
    /// For one that is no vector.
    void *contiguous() const { return whole_.base; }
    void *start() const { return count_ > 0 ? vector()->base : whole_.base; }
    std::size_t size() const { return whole_.length; }
    Segments segments() const
    {
        WEFT_ASSERT(count_ >= 0);
        return count_ > 0 ? Segments(vector(), static_cast<std::size_t>(count_))
                          : Segments(&whole_, 1);
    }

    /// Drops what lies past its end.
    void store(std::size_t offset, Bytes bytes) const
    {
        if (count_ == 0 && offset + bytes.size() <= size()) [[likely]]
            copy_bytes(static_cast<std::byte *>(whole_.base) + offset, bytes.data(), bytes.size());
        else
            store_in_pieces(offset, bytes);
    }

private:
    static constexpr std::int8_t is_consumer = -1;
    static constexpr std::int8_t is_producer = -2;

    [[gnu::noinline]] void store_in_pieces(std::size_t offset, Bytes bytes) const
    {
        if (!consumer())
            scatter(segments(), offset, bytes);
        else if (offset < size())
            consumer()->consume(offset, bytes.first(std::min(bytes.size(), size() - offset)));
    }

    weft_segment whole_;
    std::int8_t count_ = 0; ///< Of a vector's segments, unless it is negative.
};

/// It can become its own completion, which is why a completion queue cannot overflow. What a small
/// message needs of a receive lies together, from `context` on.
struct Operation : ListNode<Operation> {
    /// Of a receive.
    enum class Role : std::uint8_t {
        plain,  ///< Single, a user's, and neither quiet nor in segments.
        single, ///< Takes one message.
        multi,
        slice,  ///< One message's part of a multi-receive buffer.
        prefix, ///< Takes the start of a message, to lend it.
        list,   ///< Takes the bytes of the PageList that is its context.
    };

    Operation() : ListNode(unset) {}

    weft_completion result;
    union {
        void *context;                  ///< Of a receive, as posted.
        std::uint64_t failures_at_post; ///< Of a fenced Outgoing: tx.failures, as it was.
        const MatchScope *failed_in;    ///< Of an Outgoing that has failed.
    };

    [[no_unique_address]] UserBuffer buffer;
    bool quiet = false;
    std::uint16_t jobs = 0; ///< Stage jobs that use the buffer.
    Role role;
};

/// What goes through a connection's backlog: a send, or an access to a region.
struct Outgoing : Operation {
    enum class Phase : std::uint8_t {
        // In the backlog.
        unsent,
        copying,  ///< An access, through shared memory.
        returned, ///< An access that the card is done with, or could not do.
        segmenting,
        // A rendezvous.
        announced,
        streaming,
        finished,
        revoked,   ///< It has no buffer any more, and only awaits its FIN.
        offloaded, ///< An access that the card is doing.
        /// All of it has left, and the peer is yet to say so.
        unanswered,
    };

    enum class Level : std::uint8_t { reusable, arrived, delivered };

    Phase phase = Phase::unsent;
    Level level : 2 = Level::reusable; ///< Of a send.
    /// A send whose buffer only this side reads, and only as it writes frames. See revoke().
    bool is_revocable : 1 = false;
    bool is_unlimited : 1 = false;    ///< Its poster bounds how many wait, so the backlog does not.
    bool is_withdrawn : 1 = false;    ///< A send whose receiver is told to drop it.
    bool is_answer : 1 = false;       ///< A send of the bytes of a page list that the peer reads.
    bool owes_withdrawal : 1 = false; ///< Its Withdraw or Abort frame is yet to be written.
    bool fenced : 1 = false;
    bool follows_failure : 1 = false; ///< It is fenced, and is to fail when its turn comes.

    bool prefix_only : 1 = false;      ///< A send whose grant is for a prefix.
    std::uint8_t result_parts : 4 = 0; ///< Of an access: the segments at `old_values`, if several.
    bool is_part : 1 = false;          ///< Of the SplitAccess that is its context.
    BounceBuffer copy; ///< Of an inject, or of an atomic's operands; `buffer` then points into it.
    union {
        std::size_t sent;           ///< The bytes that have left so far.
        std::uint64_t confirmed_by; ///< On TxState::confirming: the number of its Confirm.
    };

    bool is_send() const { return (result.flags & WEFT_SEND) != 0; }
    bool is_in_backlog() const { return phase <= Phase::segmenting; }
};

// NOLINTNEXTLINE(bugprone-tagged-union-member-count): it takes `id` for the tag, which is `phase`.
struct Send : Outgoing {
    Connection *connection;
    wire::TransferId id;
    match::IndexLinks<Send> by_id;
    std::size_t granted;
    union {
        std::size_t wanted;
        std::uint64_t lent_until; ///< TxState::lent_until, when its last byte had left.
    };

    /// The room to leave behind its last byte. In one packet with that, a Confirm is answered even
    /// by a peer that closes as soon as it has the message.
    std::size_t trailer() const
    {
        return level == Level::reusable ? 0 : wire::head_size<wire::Confirm>();
    }

    wire::Label label() const
    {
        return {result.tag, result.data,
                static_cast<std::uint8_t>(result.flags & wire::Label::all_flags)};
    }
};

struct RmaRequest : Outgoing {
    wire::RmaHeader request;
    void *old_values; ///< Of a fetching atomic: its buffer, or a block with its segments.
    std::size_t fetched;
};

/// The completion of an access that has several parts: remote segments, or those of a page list.
struct SplitAccess : Operation {
    std::size_t holders;        ///< Its unfinished parts, and one more while they are being posted.
    bool has_begun = false;     ///< A part was accepted, so limits on queueing hold back no other.
    ListAccess *list = nullptr; ///< It owns that.
};

inline SplitAccess &whole_of(const Outgoing &part)
{
    return *static_cast<SplitAccess *>(part.result.context);
}

struct Receive : Operation, match::Posted {
    Message *message; ///< While the bytes of a matched message are on their way.
    std::size_t arrived;
    union {
        std::size_t granted;
        const Completions *home; ///< Of a multi-receive: its endpoint's queue, if still open.
    };
    union {
        std::size_t unread;  ///< Of a multi-receive: its slices that are in completion queues.
        MultiReceive *whole; ///< Of a slice, also while that is an unread completion.
        Claim *claim;        ///< Of a prefix.
    };
};

/// Its `buffer` is the part that is still free, and its `result` counts the bytes used. Once it has
/// no holders, `quiet` says that its release is not to be reported.
struct MultiReceive : Receive {
    std::uint32_t min_free;
    std::uint32_t holders; ///< Its unfinished slices, and one more while it takes messages.
};

/// A message that could not be delivered the moment its first frame came.
struct Message : match::Unexpected {
    enum class Kind : std::uint8_t { with_payload, announced };

    Kind kind;
    std::uint8_t flags;
    wire::Fin::Refusal refused = wire::Fin::Refusal::none;
    std::uint32_t nonce; ///< Once it is granted: see placed_piece().
    Connection *connection;
    union {
        std::uint64_t data;
        std::size_t placed_end; ///< Once it is granted: the link has stored nothing past this.
    };
    std::size_t length;
    wire::TransferId id;
    Receive *receive = nullptr;
    BounceBuffer bounce; ///< Its payload, or the description of its sender's buffer.

    wire::Label label() const { return {envelope.tag, data, flags}; }
};

/// A message that is hidden from receives, until the user names it by this handle.
struct Claim : ListNode<Claim> {
    weft_message handle;
    Message *message;
    void *lent = nullptr;
    match::IndexLinks<Claim> by_handle;
};

/// A peer's access to a region, from its first frame until it is answered.
struct RmaResponse : ListNode<RmaResponse> {
    wire::RmaHeader request; ///< With its region's serial: the key may be opened again meanwhile.
    weft_counts *writes;     ///< The region's, while that is open.
    Status status;
    std::uint32_t count = 1; ///< With the later ones that need only the same answer.
    std::int64_t cost;
    std::size_t moved = 0;        ///< Bytes taken in; after that, bytes sent back.
    BounceBuffer bounce;          ///< An atomic's operands; after that, the old values.
    ListResponse *list = nullptr; ///< If the request has ranges. It owns that.
};

inline constexpr std::size_t block_size = 256 - Pool::overhead;

static_assert(wire::Label::untagged == WEFT_UNTAGGED && wire::Label::has_data == WEFT_DATA);
static_assert(WEFT_MAX_INJECT <= WEFT_MAX_SEGMENTS * Chunk::capacity);
static_assert(2 * WEFT_MAX_ATOMIC <= WEFT_MAX_INJECT);
static_assert(wire::cost_in_bytes(BounceBuffer::inline_capacity) == block_size + Pool::overhead);
static_assert(wire::cost_in_bytes(Chunk::capacity) ==
              block_size + sizeof(Chunk) + 2 * Pool::overhead);

} // namespace weft::proto
