// SPDX-License-Identifier: BSD-3-Clause
// The words for failures that a completion's own fields cannot tell. It carries their number.
#pragma once

#include <cstdint>
#include <deque>
#include <mutex>
#include <string>

namespace weft::core {

/// Thread-safe. Only the latest are kept.
class ErrorTexts {
public:
    /// Never 0.
    std::uint64_t add(std::string text)
    {
        const std::scoped_lock lock(mutex_);
        texts_.push_front(std::move(text));
        texts_.resize(std::min(texts_.size(), most_kept));
        return ++newest_;
    }

    /// Empty if it is not kept.
    std::string find(std::uint64_t number) const
    {
        const std::scoped_lock lock(mutex_);
        return newest_ - number < texts_.size() ? texts_[newest_ - number] : "";
    }

private:
    static constexpr std::size_t most_kept = 4096;

    mutable std::mutex mutex_;
    std::deque<std::string> texts_;
    std::uint64_t newest_ = 0;
};

} // namespace weft::core
