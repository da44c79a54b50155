// SPDX-License-Identifier: BSD-3-Clause
#include "link/directory.hpp"

namespace weft::link {

Result<> Directory::share()
{
    if (listings_ || !pool_.file())
        return {};
    Result<Descriptor> file = create_memory_file("weft-regions", sizeof(Listings));
    if (!file)
        return file.error();
    Result<Mapping> mapping = Mapping::shared(*file);
    if (!mapping)
        return mapping.error();
    taken_.resize(std::tuple_size_v<decltype(Listings::entries)>);
    file_ = std::move(*file);
    mapping_ = std::move(*mapping);
    listings_ = reinterpret_cast<Listings *>(mapping_.bytes().data());
    return {};
}

Directory::Place Directory::free_place(std::uint64_t key) const
{
    const std::size_t first = Listings::first_place(key);
    for (std::size_t place = first; place < first + Listings::places; ++place)
        if (!taken_[place])
            return place;
    return {};
}

bool Directory::is_crowded_out(std::uint64_t key, Bytes memory) const
{
    return listings_ && pool_.holds(memory) && !free_place(key);
}

Directory::Place Directory::list(std::uint64_t key, Bytes memory, const Bounds &bounds)
{
    const std::optional<std::size_t> offset = pool_.offset_of(memory);
    const Place place = listings_ ? free_place(key) : Place();
    if (!offset || !place)
        return {};
    taken_[*place] = true;
    Listings::Entry &entry = listings_->entries[*place];
    entry.pool_offset = *offset;
    entry.bounds = bounds;
    // Pairs with the second load of it in Window::enter().
    entry.name.store(Listings::name_of(key), std::memory_order_release);
    return place;
}

void Directory::strike(Place place)
{
    // Pairs with the store and the load in Window::enter().
    if (place)
        listings_->entries[*place].name.store(0, std::memory_order_seq_cst);
}

bool Directory::is_visited(std::uint64_t key)
{
    for (const Window &window : windows_)
        if (window.is_visited(key))
            return true;
    return false;
}

void Directory::vacate(Place place)
{
    if (place)
        taken_[*place] = false;
}

void Directory::add_counting_endpoints(int count)
{
    if (listings_)
        listings_->counting += static_cast<std::uint32_t>(count);
}

} // namespace weft::link
