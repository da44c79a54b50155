// SPDX-License-Identifier: BSD-3-Clause
// A local peer's shared pool, of which this side maps the parts that it needs.
#pragma once

#include "runtime/mapping.hpp"

#include <vector>

namespace weft {

class PeerPool {
public:
    PeerPool() = default;
    static Result<PeerPool> open(Descriptor file);

    /// Where those bytes of the pool lie here. Null if they are outside it, or cannot be mapped.
    /// Unless the pool is pinned, the next call may unmap them.
    std::byte *find(std::uint64_t offset, std::uint64_t length)
    {
        if (latest_.holds(offset, length)) [[likely]]
            return latest_.at(offset);
        return find_elsewhere(offset, length);
    }

    void pin() { ++pins_; }
    void unpin();

private:
    struct Part {
        bool holds(std::uint64_t start, std::uint64_t length) const
        {
            const std::size_t size = mapping.bytes().size();
            return start - offset < size && length <= size - (start - offset);
        }
        std::byte *at(std::uint64_t start) const
        {
            return mapping.bytes().data() + (start - offset);
        }

        std::size_t offset = 0;
        Mapping mapping;
    };

    std::byte *find_elsewhere(std::uint64_t offset, std::uint64_t length) noexcept;
    void trim();

    Part latest_;
    std::vector<Part> others_;
    Descriptor file_;
    std::size_t capacity_ = 0;
    std::size_t pins_ = 0;
    std::size_t mapped_ = 0;
    std::size_t most_mapped_ = 0; ///< While nothing is pinned.
};

} // namespace weft
