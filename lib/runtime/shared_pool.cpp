// SPDX-License-Identifier: BSD-3-Clause
#include "runtime/shared_pool.hpp"

#include "runtime/limits.hpp"
#include "runtime/text.hpp"

#include <sys/mman.h>

#include <array>
#include <cstdint>

namespace weft {
namespace {

std::size_t page_size() { return static_cast<std::size_t>(getpagesize()); }

} // namespace

SharedPool::SharedPool(std::size_t capacity)
    : capacity_(std::min(round_up(capacity, page_size()),
                         soft_limit(RLIMIT_FSIZE) / page_size() * page_size())),
      is_cut_by_ulimit_(capacity_ < capacity)
{
    if (capacity_ == 0)
        return;
    Result<Descriptor> file = create_memory_file("weft-pool", capacity_);
    if (!file) {
        created_ = file.error();
        return;
    }
    file_ = std::move(*file);
    set_free(extents_.insert(make_extent(0, capacity_)).position);
}

SharedPool::Extents::node_type SharedPool::make_extent(std::size_t offset, std::size_t length)
{
    Lengths lengths = {{length, offset}};
    Extents extents;
    return extents.extract(
        extents.emplace(offset, Extent{length, lengths.extract(lengths.begin())}).first);
}

void SharedPool::set_free(Extents::iterator extent)
{
    extent->second.entry.value() = {extent->second.length, extent->first};
    free_by_length_.insert(std::exchange(extent->second.entry, {}));
}

std::size_t SharedPool::absorb(Extents::iterator extent)
{
    if (extent == extents_.end() || !extent->second.is_free())
        return 0;
    const std::size_t length = extent->second.length;
    free_by_length_.erase({length, extent->first});
    extents_.erase(extent);
    return length;
}

Result<void *> SharedPool::allocate(std::size_t length)
{
    if (!created_)
        return make_error(created_.error().status, "there is no shared pool: {}",
                          created_.error().message);
    // Large buffers start on a page, where copies are fastest.
    const std::size_t alignment = length < page_size() ? cache_line : page_size();
    const std::size_t needed =
        round_up(std::clamp<std::size_t>(length, 1, SIZE_MAX / 2), alignment);
    const std::scoped_lock lock(mutex_);
    for (auto fit = free_by_length_.lower_bound({needed, 0}); fit != free_by_length_.end(); ++fit) {
        const auto [room, offset] = *fit;
        const std::size_t start = round_up(offset, alignment);
        if (start + needed > offset + room)
            continue;
        std::array parts = {make_extent(offset, start - offset), make_extent(start, needed),
                            make_extent(start + needed, offset + room - start - needed)};
        std::byte *const address = WEFT_TRY(mappings_.add_buffer(file_, start, needed));
        parts[1].mapped().address = address;
        absorb(extents_.find(offset));
        for (Extents::node_type &part : parts) {
            if (part.mapped().length == 0)
                continue;
            if (const auto added = extents_.insert(std::move(part)).position; added->first != start)
                set_free(added);
        }
        return address;
    }
    return refuse_for_room(length);
}

Error SharedPool::refuse_for_room(std::size_t length) const
{
    return make_error(WEFT_ERR_LIMIT,
                      "the shared pool of {} has no room for {} bytes; free buffers, or raise {}",
                      size_text(capacity_), length,
                      is_cut_by_ulimit_ ? "`ulimit -f`" : "--vdev=weft_engine0,pool=SIZE");
}

void SharedPool::note_unmapped(Bytes memory)
{
    holes_.note([memory] { return UnmapLog::Range::of(memory); });
}

void SharedPool::pin(const std::byte *address)
{
    if (!holds({address, address}))
        return;
    const std::scoped_lock lock(mutex_);
    pinned_.insert(address);
}

void SharedPool::unpin(const std::byte *address)
{
    if (!holds({address, address}))
        return;
    const std::scoped_lock lock(mutex_);
    pinned_.erase(pinned_.find(address));
}

Result<> SharedPool::free(void *buffer)
{
    const std::scoped_lock lock(mutex_);
    auto *const bytes = static_cast<std::byte *>(buffer);
    const auto extent = extents_.find(offset_of({bytes, bytes}).value_or(capacity_));
    if (extent == extents_.end() || extent->second.is_free() || extent->second.address != buffer)
        return Error{WEFT_ERR_INVALID, "this is no buffer of the shared pool, or it was freed "
                                       "already; pass what weft_buffer_alloc gave, once"};

    const std::size_t length = extent->second.length;
    if (pinned_.lower_bound(buffer) != pinned_.lower_bound(bytes + length))
        return Error{WEFT_ERR_BUSY,
                     "peers may still reach a region in the buffer; close that first"};
    if (length >= hugepage_size) {
        madvise(buffer, length, MADV_REMOVE);
        note_unmapped({bytes, length});
    }
    if (const Mapping unused = mappings_.remove_buffer(bytes); !unused.bytes().empty())
        note_unmapped(unused.bytes());
    const std::size_t after = absorb(std::next(extent));
    const std::size_t before = extent == extents_.begin() ? 0 : absorb(std::prev(extent));
    Extents::node_type joined = extents_.extract(extent);
    joined.key() -= before;
    joined.mapped().length = before + length + after;
    set_free(extents_.insert(std::move(joined)).position);
    return {};
}

} // namespace weft
