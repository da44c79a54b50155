// SPDX-License-Identifier: BSD-3-Clause
#include "runtime/shared_pool.hpp"

#include "runtime/text.hpp"

#include <sys/mman.h>

#include <array>
#include <cstdint>

namespace weft {
namespace {

std::size_t page_size() { return static_cast<std::size_t>(getpagesize()); }

} // namespace

SharedPool::SharedPool(std::size_t capacity)
{
    if (capacity != 0)
        mapped_ = map_file(round_up(capacity, page_size()));
    if (!bytes().empty())
        set_free(extents_.insert(make_extent(0, bytes().size())).position);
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
        std::array parts = {make_extent(offset, start - offset), make_extent(start, needed),
                            make_extent(start + needed, offset + room - start - needed)};
        absorb(extents_.find(offset));
        for (Extents::node_type &part : parts) {
            if (part.mapped().length == 0)
                continue;
            if (const auto added = extents_.insert(std::move(part)).position; added->first != start)
                set_free(added);
        }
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
    if (extent == extents_.end() || extent->second.is_free())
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
    Extents::node_type joined = extents_.extract(extent);
    joined.key() -= before;
    joined.mapped().length = before + length + after;
    set_free(extents_.insert(std::move(joined)).position);
    return {};
}

} // namespace weft
