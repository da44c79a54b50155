// SPDX-License-Identifier: BSD-3-Clause
// Scattered local memory that counts as one buffer.
#pragma once

#include "runtime/list.hpp"
#include "runtime/mapping.hpp"
#include "runtime/result.hpp"
#include "runtime/segments.hpp"

#include <atomic>
#include <vector>

namespace weft::proto {

struct Connection;
struct Region;

/// One thread at a time copies to or from it.
class PageList : public ByteConsumer, public ByteProducer {
public:
    /// It may throw std::bad_alloc, and then add() cannot.
    void reserve(std::size_t pages) { pages_.reserve(pages); }
    /// Merges it with the last one if the two are neighbours.
    void add(MutableBytes page);

    std::size_t size() const { return pages_.empty() ? 0 : pages_.back().end; }
    /// The rest of the page that has that byte.
    MutableBytes from(std::size_t offset);

    /// Copies to or from the page that from() gave last. The processor cannot guess where the next
    /// one lies, so this prefetches it, and `other_next` too.
    void copy_page(std::byte *to, const std::byte *from, std::size_t length,
                   auto *...other_next) const
    {
        const auto prefetch = [&, next = next_page()](std::size_t at) {
            __builtin_prefetch(next + at);
            (__builtin_prefetch(other_next + at), ...);
        };
        // A short list may be in the cache, and in a long page the processor has time to get ahead.
        constexpr std::size_t longest_cached = 2 << 20;
        constexpr std::size_t longest_page = 16 << 10;
        std::size_t at = 0;
        if (size() > longest_cached && length <= longest_page) {
            for (; at + cache_line <= length; at += cache_line) {
                prefetch(at);
                std::memcpy(to + at, from + at, cache_line);
            }
        }
        prefetch(at);
        copy_bytes(to + at, from + at, length - at);
    }

    void consume(std::size_t offset, Bytes piece) noexcept override;
    void produce(std::size_t offset, MutableBytes room) noexcept override;

    /// Its transfer is over, and no stage uses it any more.
    virtual void transfer_ended(Connection &connection, Status status) = 0;

protected:
    ~PageList() = default;

private:
    struct Page {
        std::byte *limit; ///< Just past its last byte.
        std::size_t end;  ///< The offset of that in the list.
    };

    /// The start of the page after the one that from() gave last, or of that one if none follows.
    const std::byte *next_page() const;
    /// Calls `visit(page, done)` for those bytes, where `done` counts the ones before.
    void for_each_page(std::size_t offset, std::size_t length, auto &&visit);

    std::vector<Page> pages_;
    std::size_t last_used_ = 0;
};

/// Pages of a region. If that closes, the transfer goes on without them: bytes that come are
/// dropped, and zeros are sent.
class RegionPages : public PageList, public ListNode<RegionPages> {
public:
    void consume(std::size_t offset, Bytes piece) noexcept final;
    void produce(std::size_t offset, MutableBytes room) noexcept final;

    std::atomic<const Region *> region = nullptr; ///< Null once it has been revoked.

protected:
    ~RegionPages() = default;
};

} // namespace weft::proto
