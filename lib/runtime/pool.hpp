// SPDX-License-Identifier: BSD-3-Clause
// Blocks of one size for one worker: an rte_mempool that grows on Weft's own mappings.
#pragma once

#include "runtime/assert.hpp"
#include "runtime/mapping.hpp"

#include <array>
#include <cstddef>
#include <vector>

struct rte_mempool;

namespace weft {

/// Not thread-safe. It takes no memory until first used, and gives none back until destroyed.
class Pool {
public:
    /// What the mempool keeps in front of each block.
    static constexpr std::size_t overhead = 24;

    /// Blocks are aligned to 8 bytes.
    Pool(std::size_t block_size, Placement placement);
    Pool(const Pool &) = delete;
    Pool &operator=(const Pool &) = delete;
    ~Pool();

    /// Null if the host has no more memory; shortage() then says why.
    void *take()
    {
        if (cached_ == 0 && !refill()) [[unlikely]]
            return nullptr;
        return take_cached();
    }

    /// For a path that makes no call.
    bool has_cached() const { return cached_ != 0; }
    void *take_cached()
    {
        WEFT_ASSERT(cached_ != 0);
        set_poisoned(cache_[cached_ - 1], block_size_, false);
        void *block = cache_[--cached_];
        WEFT_ASSUME(block);
        return block;
    }

    /// Makes sure that the next `count` calls of take() succeed. False as take() is null.
    bool reserve(std::size_t count) { return capacity_ - in_use() >= count || grow_by(count); }

    void give_back(void *block)
    {
        WEFT_ASSERT(in_use() != 0);
        if (cached_ == cache_.size()) [[unlikely]]
            spill();
        cache_[cached_++] = block;
        set_poisoned(block, block_size_, true);
    }

    std::size_t in_use() const { return taken_ - cached_; }
    /// What can be taken without asking the host.
    std::size_t spare_bytes() const
    {
        return (capacity_ - in_use()) * (block_size_ + overhead) + unused_.size();
    }
    const Error &shortage() const { return shortage_; }

private:
    static constexpr unsigned batch = 128;

    [[gnu::cold]] bool refill() noexcept;
    bool grow_by(std::size_t count) noexcept;
    [[gnu::cold]] void spill() noexcept;
    Result<> grow();

    // A cache of our own. Measured beside an rte_mempool_cache, it takes and returns one block
    // in 2.0 ns against 5.6, which is the data path's case; 4096 at a time cost 8.6 ns each
    // against 5.0.
    std::size_t cached_ = 0;
    std::array<void *, std::size_t{4} * batch> cache_{};

    std::size_t taken_ = 0;
    std::size_t capacity_ = 0;
    std::size_t block_size_;
    Placement placement_;
    rte_mempool *mempool_ = nullptr;
    std::vector<Mapping> mappings_;
    MutableBytes unused_; ///< The part of the last mapping that the mempool has not been given.
    Error shortage_{WEFT_OK, {}};
};

} // namespace weft
