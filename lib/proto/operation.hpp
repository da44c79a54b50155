// SPDX-License-Identifier: BSD-3-Clause
// The records of work in progress. Each is one block of the worker's pool. Members without an
// initialiser are set by the protocol that needs them: a small message touches few.
#pragma once

#include "match/posted_queue.hpp"
#include "match/unexpected_queue.hpp"
#include "proto/stash.hpp"
#include "wire/frame.hpp"

namespace weft::proto {

struct Connection;
struct Message;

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
        count_ = static_cast<std::uint8_t>(block.size());
    }

    /// The block, or null.
    weft_segment *vector() const
    {
        return count_ != 0 ? static_cast<weft_segment *>(whole_.base) : nullptr;
    }
    void *start() const { return count_ != 0 ? vector()->base : whole_.base; }
    std::size_t size() const { return whole_.length; }
    Segments segments() const
    {
        return count_ != 0 ? Segments(vector(), count_) : Segments(&whole_, 1);
    }

private:
    weft_segment whole_;
    std::uint8_t count_ = 0;
};

/// It can become its own completion, which is why a completion queue cannot overflow. What a small
/// message needs of a receive lies together, from `context` on.
struct Operation : ListNode<Operation> {
    Operation() : ListNode(unset) {}

    weft_completion result;
    void *context;
    [[no_unique_address]] UserBuffer buffer;
    bool quiet = false;
    std::uint16_t jobs = 0; ///< Stage jobs that use the buffer.
};

struct Send : Operation {
    enum class Phase : std::uint8_t { unsent, segmenting, announced, streaming, finished };

    Phase phase = Phase::unsent;
    Stash copy; ///< Of an inject; `buffer` then points into it.
    Connection *connection;
    wire::TransferId id;
    match::IndexLinks<Send> by_id;
    std::size_t sent;
    std::size_t granted;
    std::size_t wanted;

    wire::Label label() const
    {
        constexpr std::uint32_t travelling = WEFT_UNTAGGED | WEFT_DATA;
        return {result.tag, result.data, static_cast<std::uint8_t>(result.flags & travelling)};
    }
};

struct Receive : Operation, match::Posted {
    Message *message; ///< While the bytes of a matched message are on their way.
    std::size_t arrived;
    std::size_t granted;
};

/// A message that could not be delivered the moment its first frame came.
struct Message : match::Unexpected {
    enum class Kind : std::uint8_t { carried, announced };

    Kind kind;
    std::uint8_t flags;
    bool refused = false;
    Connection *connection;
    std::uint64_t data;
    std::size_t length;
    wire::TransferId id;
    Receive *receive = nullptr;
    Stash stash; ///< Its payload, or the description of its sender's buffer.

    wire::Label label() const { return {envelope.tag, data, flags}; }
};

inline constexpr std::size_t block_size = 256 - Pool::overhead;

static_assert(wire::Label::untagged == WEFT_UNTAGGED && wire::Label::has_data == WEFT_DATA);
static_assert(WEFT_MAX_INJECT <= WEFT_MAX_SEGMENTS * Chunk::capacity);
static_assert(wire::cost_in_bytes(Stash::inline_capacity) == block_size + Pool::overhead);
static_assert(wire::cost_in_bytes(Chunk::capacity) ==
              block_size + sizeof(Chunk) + 2 * Pool::overhead);

} // namespace weft::proto
