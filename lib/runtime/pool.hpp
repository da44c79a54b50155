// SPDX-License-Identifier: BSD-3-Clause
// Blocks of one size for one worker: an rte_mempool that grows on Weft's own mappings.
#pragma once

#include "runtime/mapping.hpp"

#include <array>
#include <cstddef>
#include <vector>

// The fuzzers show ASan which blocks are taken. Other sanitized programs have parts that were built
// without it, and would take blocks unseen.
#ifdef WEFT_FUZZING
#include <sanitizer/asan_interface.h>
#define WEFT_POISON ASAN_POISON_MEMORY_REGION
#define WEFT_UNPOISON ASAN_UNPOISON_MEMORY_REGION
#else
#define WEFT_POISON(start, length)
#define WEFT_UNPOISON(start, length)
#endif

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
        return take_at_hand();
    }

    /// Makes sure that the next `count` calls of take() succeed. False as take() is null.
    bool reserve(std::size_t count) { return capacity_ - in_use() >= count || grow_by(count); }

    /// For a path that makes no call.
    bool has_at_hand() const { return cached_ != 0; }
    void *take_at_hand()
    {
        WEFT_UNPOISON(cache_[cached_ - 1], block_size_);
        return cache_[--cached_];
    }

    void give_back(void *block)
    {
        if (cached_ == cache_.size()) [[unlikely]]
            spill();
        cache_[cached_++] = block;
        WEFT_POISON(block, block_size_);
    }

    std::size_t in_use() const { return drawn_ - cached_; }
    /// What can be taken without asking the host.
    std::size_t spare_bytes() const
    {
        return (capacity_ - in_use()) * (block_size_ + overhead) + unused_.size();
    }
    const Error &shortage() const { return shortage_; }

private:
    static constexpr unsigned batch = 128;

    bool refill() noexcept;
    bool grow_by(std::size_t count) noexcept;
    void spill();
    Result<> grow();

    // EAL's caches are for lcores only, and reaching one needs DPDK's headers in every user.
    std::size_t cached_ = 0;
    std::array<void *, std::size_t{4} * batch> cache_{};

    std::size_t drawn_ = 0;
    std::size_t capacity_ = 0;
    std::size_t block_size_;
    Placement placement_;
    rte_mempool *mempool_ = nullptr;
    std::vector<Mapping> mappings_;
    Room unused_; ///< The part of the last mapping that the mempool has not been given.
    Error shortage_{WEFT_OK, {}};
};

} // namespace weft
