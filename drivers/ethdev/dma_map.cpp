// SPDX-License-Identifier: BSD-3-Clause
#include "ethdev/dma_map.hpp"

#include <rte_dev.h>
#include <rte_ethdev.h>
#include <rte_memory.h>
#include <rte_vfio.h>
#include <unistd.h>

namespace weft::ethdev {
namespace {

constexpr std::size_t chunk_size = std::size_t{2} << 20;

std::uintptr_t address_of(Bytes bytes) { return reinterpret_cast<std::uintptr_t>(bytes.data()); }

} // namespace

bool DmaDevice::change(Bytes pages, int (*call)(rte_device *, void *, std::uint64_t, std::size_t))
{
    const std::scoped_lock lock(mutex_);
    void *start = const_cast<std::byte *>(pages.data());
    // EAL wants to know of the memory during the call, and has room for only a few such entries.
    if (!device_ || rte_extmem_register(start, pages.size(), nullptr, 0,
                                        static_cast<std::size_t>(getpagesize())) != 0)
        return false;
    const int code = call(device_, start, address_of(pages), pages.size());
    rte_extmem_unregister(start, pages.size());
    return code == 0;
}

const std::shared_ptr<DmaDevice> &DmaDevice::vfio()
{
    static const auto &only = *new std::shared_ptr<DmaDevice>(std::make_shared<DmaDevice>(nullptr));
    return only;
}

bool DmaDevice::map(Bytes pages)
{
    if (this != vfio().get())
        return change(pages, rte_dev_dma_map);
    return rte_vfio_container_dma_map(RTE_VFIO_DEFAULT_CONTAINER_FD, address_of(pages),
                                      address_of(pages), pages.size()) == 0;
}

void DmaDevice::unmap(Bytes pages)
{
    if (this != vfio().get())
        change(pages, rte_dev_dma_unmap);
    else
        rte_vfio_container_dma_unmap(RTE_VFIO_DEFAULT_CONTAINER_FD, address_of(pages),
                                     address_of(pages), pages.size());
}

void DmaDevice::remove()
{
    const std::scoped_lock lock(mutex_);
    if (rte_device *device = std::exchange(device_, nullptr);
        rte_eth_find_next_of(0, device) == RTE_MAX_ETHPORTS)
        rte_dev_remove(device);
}

std::shared_ptr<DmaMap> DmaMap::of(const SharedPool &pool, std::shared_ptr<DmaDevice> device)
{
    struct Users {
        std::unique_ptr<DmaMap> map;
        std::size_t count = 0;
    };
    // The last user destroys it under the lock, or it could unmap what the next one has mapped.
    static std::recursive_mutex mutex;
    static auto &maps = *new std::map<std::pair<const SharedPool *, const DmaDevice *>, Users>;
    const std::scoped_lock lock(mutex);
    const auto entry = maps.try_emplace({&pool, device.get()}).first;
    Users &users = entry->second;
    if (!users.map)
        users.map = std::make_unique<DmaMap>(pool, std::move(device));
    ++users.count;
    return {users.map.get(), [entry](DmaMap *) {
                const std::scoped_lock ending(mutex);
                if (--entry->second.count == 0)
                    maps.erase(entry);
            }};
}

DmaMap::~DmaMap()
{
    for (const auto &[start, entry] : entries_)
        device_->unmap(*entry.chunk);
}

DmaMap::Chunk DmaMap::find(Bytes bytes)
{
    const Bytes part = pool_.mapping_of(bytes);
    if (part.empty())
        return nullptr;
    const std::size_t start = (address_of(bytes) - address_of(part)) / chunk_size * chunk_size;
    const Bytes pages = part.subspan(start, std::min(chunk_size, part.size() - start));

    const std::scoped_lock lock(mutex_);
    sweep_locked();
    // One of a mapping that has gone may still be in the way, and need not begin where this does.
    if (const auto after = entries_.lower_bound(pages.data() + pages.size());
        after != entries_.begin()) {
        const Entry &entry = std::prev(after)->second;
        if (UnmapLog::Range::of(*entry.chunk).overlaps(UnmapLog::Range::of(pages)))
            return entry.is_stale ? nullptr : entry.chunk;
    }
    if (is_full_)
        return nullptr;
    const auto added = entries_.emplace(pages.data(), Entry{std::make_shared<Bytes>(pages)}).first;
    if (device_->map(pages))
        return added->second.chunk;
    entries_.erase(added);
    is_full_ = true;
    return nullptr;
}

void DmaMap::sweep()
{
    const std::scoped_lock lock(mutex_);
    sweep_locked();
}

void DmaMap::sweep_locked()
{
    pool_.unmap_log().catch_up(unmappings_seen_, [this](const UnmapLog::Range &gone) {
        for (auto &[start, entry] : entries_)
            entry.is_stale |= gone.overlaps(UnmapLog::Range::of(*entry.chunk));
        has_stale_ = true;
    });
    if (!std::exchange(has_stale_, false))
        return;
    std::erase_if(entries_, [this](const auto &each) {
        const Entry &entry = each.second;
        const bool is_held = entry.chunk.use_count() > 1;
        has_stale_ |= entry.is_stale && is_held;
        if (!entry.is_stale || is_held)
            return false;
        device_->unmap(*entry.chunk);
        is_full_ = false;
        return true;
    });
}

} // namespace weft::ethdev
