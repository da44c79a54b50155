// SPDX-License-Identifier: BSD-3-Clause
#include "runtime/shared_pool.hpp"

#include "runtime/text.hpp"

#include <sys/mman.h>

#include <cstdint>

namespace weft {
namespace {

std::size_t page_size() { return static_cast<std::size_t>(getpagesize()); }

} // namespace

SharedPool::SharedPool(std::size_t capacity)
{
    if (capacity != 0)
        mapped_ = map_file(round_up(capacity, page_size()));
    add_free(0, bytes().size());
}

Result<> SharedPool::map_file(std::size_t capacity)
{
    Result<Descriptor> file = create_memory_file("weft-pool", capacity);
    if (!file)
        return file.error();
    Result<Mapping> mapping = Mapping::shared(*file);
    if (!mapping)
        return mapping.error();
    file_ = std::move(*file);
    mapping_ = std::move(*mapping);
    return {};
}

void SharedPool::add_free(std::size_t offset, std::size_t length)
{
    if (length == 0)
        return;
    extents_[offset] = {length, true};
    free_by_length_.emplace(length, offset);
}

std::size_t SharedPool::absorb(Extents::iterator extent)
{
    if (extent == extents_.end() || !extent->second.free)
        return 0;
    const std::size_t length = extent->second.length;
    free_by_length_.erase({length, extent->first});
    extents_.erase(extent);
    return length;
}

Result<void *> SharedPool::allocate(std::size_t length)
{
    if (!mapped_)
        return make_error(mapped_.error().status,
                          "there is no shared pool: ", mapped_.error().message,
                          ", or make it smaller with --vdev=weft_engine0,pool=SIZE");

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
        absorb(extents_.find(offset));
        add_free(offset, start - offset);
        extents_[start] = {needed, false};
        add_free(start + needed, offset + room - start - needed);
        return bytes().data() + start;
    }
    return make_error(WEFT_ERR_LIMIT, "the shared pool of ", size_text(bytes().size()),
                      " has no room for ", length,
                      " bytes; free buffers, or raise --vdev=weft_engine0,pool=SIZE");
}

bool SharedPool::holds(Bytes memory) const
{
    const std::size_t offset = reinterpret_cast<std::uintptr_t>(memory.data()) -
                               reinterpret_cast<std::uintptr_t>(bytes().data());
    return offset < bytes().size() && memory.size() <= bytes().size() - offset;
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
    const auto extent = extents_.find(reinterpret_cast<std::uintptr_t>(buffer) -
                                      reinterpret_cast<std::uintptr_t>(bytes().data()));
    if (extent == extents_.end() || extent->second.free)
        return Error{WEFT_ERR_INVALID, "this is no buffer of the shared pool, or it was freed "
                                       "already; pass what weft_buffer_alloc gave, once"};

    const std::size_t length = extent->second.length;
    if (pinned_.lower_bound(buffer) !=
        pinned_.lower_bound(static_cast<std::byte *>(buffer) + length))
        return Error{WEFT_ERR_BUSY,
                     "peers may still reach a region in the buffer; close that first"};
    if (length >= hugepage_size) {
        madvise(buffer, length, MADV_REMOVE);
        const auto start = reinterpret_cast<std::uintptr_t>(buffer);
        holes_.note([&] { return Unmappings::Range{start, start + length}; });
    }
    const std::size_t after = absorb(std::next(extent));
    const std::size_t before = extent == extents_.begin() ? 0 : absorb(std::prev(extent));
    const std::size_t offset = extent->first - before;
    extents_.erase(extent);
    add_free(offset, before + length + after);
    return {};
}

} // namespace weft
