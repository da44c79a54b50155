// SPDX-License-Identifier: BSD-3-Clause
// Bytes that Weft keeps itself: an unexpected message, or an inject that has to wait.
#pragma once

#include "runtime/pool.hpp"
#include "runtime/segments.hpp"

#include <array>
#include <cstddef>

namespace weft::proto {

struct Chunk {
    static constexpr std::size_t capacity = 512;

    /// The processor cannot guess where a chain goes on.
    void prefetch_next() const
    {
        for (std::size_t at = 0; next && at < sizeof(Chunk); at += cache_line)
            __builtin_prefetch(reinterpret_cast<const std::byte *>(next) + at);
    }

    Chunk *next;
    std::array<std::byte, capacity> bytes;
};

/// A few bytes lie in the object itself, and more in a chain of chunks. It is filled in order.
class BounceBuffer {
public:
    static constexpr std::size_t inline_capacity = 48;

    static constexpr std::size_t chunks_for(std::size_t length)
    {
        return length <= inline_capacity ? 0 : (length - 1) / Chunk::capacity + 1;
    }

    /// Takes room for all the bytes at once. False, with nothing taken, if memory is short.
    bool reserve(Pool &chunks, std::size_t length)
    {
        reserved_ = static_cast<std::uint32_t>(length);
        return length <= inline_capacity || reserve_chain(chunks);
    }

    void release(Pool &chunks)
    {
        if (reserved_ > inline_capacity)
            release_chain(chunks);
        reserved_ = filled_ = 0;
    }

    /// The bytes must fit in what is left of the reserved room.
    void append(Bytes bytes)
    {
        WEFT_ASSERT(bytes.size() <= reserved_ - filled_);
        if (reserved_ > inline_capacity)
            return append_to_chain(bytes);
        copy_short(here_.data() + filled_, bytes.data(), bytes.size());
        filled_ += static_cast<std::uint32_t>(bytes.size());
    }

    std::size_t reserved() const { return reserved_; }

    /// Calls `visit(offset, piece)` for what has been filled.
    void for_each_piece(auto &&visit)
    {
        if (reserved_ <= inline_capacity) {
            visit(std::size_t{0}, MutableBytes(here_).first(filled_));
            return;
        }
        Chunk *chunk = chain_.first;
        for (std::size_t at = 0; at < filled_; at += Chunk::capacity, chunk = chunk->next) {
            chunk->prefetch_next();
            visit(at, MutableBytes(chunk->bytes).first(std::min(Chunk::capacity, filled_ - at)));
        }
    }

    /// For contents of one chunk at most.
    Bytes contiguous() const
    {
        WEFT_ASSERT(reserved_ <= Chunk::capacity);
        return {reserved_ <= inline_capacity ? here_.data() : chain_.first->bytes.data(), filled_};
    }

private:
    struct Chain {
        Chunk *first;
        Chunk *filling;
    };

    bool reserve_chain(Pool &chunks);
    void release_chain(Pool &chunks) const;
    void append_to_chain(Bytes bytes);

    std::uint32_t reserved_ = 0;
    std::uint32_t filled_ = 0;
    union {
        std::array<std::byte, inline_capacity> here_;
        Chain chain_;
    };
};

} // namespace weft::proto
