// SPDX-License-Identifier: BSD-3-Clause
// Completions that have left Weft's queue. Their room is made first, so that none is ever lost.
#pragma once

#include "runtime/unwinding.hpp"

#include <weft/weft.h>

#include <algorithm>
#include <span>
#include <vector>

namespace weft::ofi {

class HeldCompletions {
public:
    /// There is room for so many whenever it is empty.
    static constexpr std::size_t burst = 64;

    HeldCompletions() { all_.reserve(burst); }

    bool empty() const { return all_.empty(); }
    std::size_t size() const { return all_.size() - first_; }
    const weft_completion &front() const { return all_[first_]; }

    bool has(auto &&matches) const
    {
        return std::ranges::any_of(std::span(all_).subspan(first_), matches);
    }

    void pop_front()
    {
        if (++first_ * 2 < all_.size())
            return;
        all_.erase(all_.begin(), all_.begin() + static_cast<std::ptrdiff_t>(first_));
        first_ = 0;
    }

    /// For a burst more. False if memory is short.
    bool make_room() noexcept
    {
        return all_.capacity() - all_.size() >= burst ||
               if_memory_allows([this] { all_.reserve(2 * all_.capacity()); });
    }

    [[gnu::noinline]] void append(std::span<const weft_completion> more)
    {
        all_.insert(all_.end(), more.begin(), more.end());
    }

private:
    std::vector<weft_completion> all_;
    std::size_t first_ = 0;
};

} // namespace weft::ofi
