// SPDX-License-Identifier: BSD-3-Clause
// A local peer's shared pool, mapped from its start to as far as this side has needed it.
#pragma once

#include "runtime/mapping.hpp"

#include <forward_list>

namespace weft {

class PeerPool {
public:
    PeerPool() = default;
    /// It needs the descriptor no longer.
    static Result<PeerPool> open(const Descriptor &file);

    /// Where those bytes of the pool lie here. Null if they are outside it, or cannot be mapped.
    /// Unless the pool is pinned, the next call may move them.
    std::byte *find(std::uint64_t offset, std::uint64_t length)
    {
        const Room mapped = mapping_.bytes();
        if (offset < mapped.size() && length <= mapped.size() - offset) [[likely]]
            return mapped.data() + offset;
        return map_more(offset, length);
    }

    void pin() { ++pins_; }
    void unpin();

private:
    std::byte *map_more(std::uint64_t offset, std::uint64_t length) noexcept;

    Mapping mapping_;
    std::size_t capacity_ = 0;
    std::size_t pins_ = 0;
    std::forward_list<Mapping> outgrown_; ///< Kept while it is pinned.
};

} // namespace weft
