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

/// The processor cannot guess where a later page lies, but follows it once it has begun.
inline constexpr std::size_t pages_ahead = 2;
inline void prefetch_start(const std::byte *page)
{
    __builtin_prefetch(page);
    __builtin_prefetch(page + cache_line);
}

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

    /// Prefetches the page that comes so many after the one that from() gave last.
    void prefetch_page(std::size_t ahead) const;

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
