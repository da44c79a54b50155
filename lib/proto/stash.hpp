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

    Chunk *next;
    std::array<std::byte, capacity> bytes;
};

/// A few bytes lie in the object itself, and more in a chain of chunks. It is filled in order.
class Stash {
public:
    static constexpr std::size_t inline_capacity = 48;

    /// Takes room for all the bytes at once. False, with nothing taken, if memory is short.
    bool reserve(Pool &chunks, std::size_t length);
    void release(Pool &chunks);

    /// The bytes must fit in what is left of the reserved room.
    void append(Bytes bytes);

    std::size_t reserved() const { return reserved_; }

    /// Calls `visit(offset, piece)` for what has been filled.
    void for_each_piece(auto &&visit)
    {
        if (reserved_ <= inline_capacity) {
            visit(std::size_t{0}, Room(here_).first(filled_));
            return;
        }
        Chunk *chunk = chain_.first;
        for (std::size_t at = 0; at < filled_; at += Chunk::capacity, chunk = chunk->next)
            visit(at, Room(chunk->bytes).first(std::min(Chunk::capacity, filled_ - at)));
    }

    /// For contents of one chunk at most.
    Bytes contiguous() const
    {
        return {reserved_ <= inline_capacity ? here_.data() : chain_.first->bytes.data(), filled_};
    }

private:
    struct Chain {
        Chunk *first;
        Chunk *filling;
    };

    std::uint32_t reserved_ = 0;
    std::uint32_t filled_ = 0;
    union {
        std::array<std::byte, inline_capacity> here_;
        Chain chain_;
    };
};

} // namespace weft::proto
