// SPDX-License-Identifier: BSD-3-Clause
#include "link/region_table.hpp"

namespace weft::link {

Result<> SharedRegionTable::share()
{
    if (layout_ || !pool_.file())
        return {};
    Descriptor file = WEFT_TRY(create_memory_file("weft-regions", sizeof(RegionTableLayout)));
    Mapping mapping = WEFT_TRY(Mapping::shared(file));
    taken_.resize(std::tuple_size_v<decltype(RegionTableLayout::entries)>);
    file_ = std::move(file);
    mapping_ = std::move(mapping);
    layout_ = reinterpret_cast<RegionTableLayout *>(mapping_.bytes().data());
    return {};
}

SharedRegionTable::Place SharedRegionTable::free_place(std::uint64_t key) const
{
    const std::size_t first = RegionTableLayout::first_place(key);
    for (std::size_t place = first; place < first + RegionTableLayout::places; ++place)
        if (!taken_[place])
            return place;
    return {};
}

bool SharedRegionTable::has_no_slot(std::uint64_t key, Bytes memory) const
{
    return layout_ && pool_.holds(memory) && !free_place(key);
}

SharedRegionTable::Place SharedRegionTable::list(std::uint64_t key, Bytes memory,
                                                 const Bounds &bounds)
{
    const std::optional<std::size_t> offset = pool_.offset_of(memory);
    const Place place = layout_ ? free_place(key) : Place();
    if (!offset || !place)
        return {};
    taken_[*place] = true;
    RegionTableLayout::Entry &entry = layout_->entries[*place];
    entry.pool_offset = *offset;
    entry.bounds = bounds;
    // Pairs with the second load of it in PeerRegions::enter().
    entry.name.store(RegionTableLayout::name_of(key), std::memory_order_release);
    return place;
}

void SharedRegionTable::unpublish(Place place)
{
    // Pairs with the store and the load in PeerRegions::enter().
    if (place)
        layout_->entries[*place].name.store(0, std::memory_order_seq_cst);
}

bool SharedRegionTable::is_being_accessed(std::uint64_t key)
{
    for (const PeerRegions &regions : peers_)
        if (regions.is_being_accessed(key))
            return true;
    return false;
}

void SharedRegionTable::free_slot(Place place)
{
    if (place)
        taken_[*place] = false;
}

void SharedRegionTable::add_counting_endpoints(int count)
{
    if (layout_)
        layout_->counting += static_cast<std::uint32_t>(count);
}

} // namespace weft::link
