// SPDX-License-Identifier: BSD-3-Clause
// Buffers, in the heap and in the shared pool by turns. All are touched at the start, so that
// memory grows only in the library. The last one back is the first one out, so that a late load or
// store by the library spoils another operation's bytes.
#pragma once

#include "soak/node.hpp"

#include <deque>

namespace weft::soak {

using Bytes = std::span<std::byte>;

class Shelf {
public:
    static constexpr std::size_t small = 16 << 10;

    explicit Shelf(Runtime &runtime) : runtime_(runtime) {}

    Bytes allocate(std::size_t length, bool in_pool)
    {
        const Bytes bytes = in_pool ? pool_.emplace_back(must(runtime_.allocate(length))).bytes()
                                    : heap_.emplace_back(length);
        std::ranges::fill(bytes, std::byte{});
        return bytes;
    }

    /// Each user stocks as many as it may hold at once, of `small` or of `longest` bytes.
    void stock(std::size_t count, std::size_t length)
    {
        for (; count > 0; --count)
            free_for(length).push_back(allocate(length, count % 2 == 0).data());
    }

    Bytes take(std::size_t length)
    {
        std::vector<std::byte *> &free = free_for(length);
        if (free.empty())
            fault("the soak has stocked too few buffers");
        const Bytes bytes(free.back(), length);
        free.pop_back();
        return bytes;
    }

    void put_back(Bytes bytes) { free_for(bytes.size()).push_back(bytes.data()); }

private:
    std::vector<std::byte *> &free_for(std::size_t length)
    {
        return length <= small ? free_small_ : free_large_;
    }

    Runtime &runtime_;
    std::deque<Buffer> pool_;
    std::deque<std::vector<std::byte>> heap_;
    std::vector<std::byte *> free_small_;
    std::vector<std::byte *> free_large_;
};

} // namespace weft::soak
