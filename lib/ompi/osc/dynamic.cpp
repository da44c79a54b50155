// SPDX-License-Identifier: BSD-3-Clause
#include "ompi/osc/dynamic.hpp"

#include "ompi/osc/lock.hpp"

#include <algorithm>

namespace weft::ompi::osc {
namespace {

constexpr std::size_t table_lock = offsetof(Control, table_lock);

/// Calls `change` with the first attached region that does not start below `base`.
void change_table(Window &window, const void *base, auto change)
{
    require(window.is_dynamic, MPI_ERR_RMA_FLAVOR);
    const ScopedLock lock(window, window.rank(), table_lock, LockMode::exclusive);
    const auto address = reinterpret_cast<std::uintptr_t>(base);
    change(address, std::ranges::partition_point(window.attached, [&](const Region &region) {
               return region.extent().address < address;
           }));

    static_assert(sizeof(Region) == sizeof(Extent));
    window.table = Region(window.attached.data(), window.attached.size() * sizeof(Extent));
    Extent &offered = window.own_control().table;
    offered.address = window.table.extent().address;
    offered.length = window.table.extent().length;
    std::atomic_ref(offered.key) = window.table.extent().key; // Peers read it without the lock.
}

void read_now(const Place &from, void *to, std::size_t length)
{
    Batch batch;
    if (length != 0)
        batch.read(from, to, length);
    check(batch.wait());
}

Table read_table(Window &window, int rank)
{
    const ScopedLock lock(window, rank, table_lock, LockMode::shared);
    Extent offered;
    read_now(window.control_of(rank, offsetof(Control, table)), &offered, sizeof offered);
    Table table = {offered.key, std::vector<Extent>(offered.length / sizeof(Extent))};
    read_now({window.peer(rank), offered.key, offered.address}, table.extents.data(),
             table.extents.size() * sizeof(Extent));
    return table;
}

} // namespace

void attach(Window &window, void *base, std::size_t size)
{
    std::vector<Region> &attached = window.attached;
    change_table(window, base, [&](std::uint64_t address, auto next) {
        if (size == 0) {
            window.attached_empty.insert(address);
            return;
        }
        require(next == attached.begin() || next[-1].extent().end() <= address, MPI_ERR_RMA_ATTACH);
        require(next == attached.end() || size <= next->extent().address - address,
                MPI_ERR_RMA_ATTACH);
        attached.emplace(next, base, size);
    });
}

void detach(Window &window, const void *base)
{
    change_table(window, base, [&](std::uint64_t address, auto found) {
        if (found != window.attached.end() && found->extent().address == address)
            window.attached.erase(found);
        else
            require(!window.attached_empty.extract(address).empty(), MPI_ERR_BASE);
    });
}

std::shared_ptr<const Table> current_table(Window &window, int rank)
{
    const std::uint64_t key = load(window.control_of(rank, offsetof(Control, table.key)));
    std::shared_ptr<const Table> &kept = window.target(rank).table;
    if (const auto lock = lock_if_threaded(window.mutex); kept && kept->key == key)
        return kept;
    auto table = std::make_shared<const Table>(read_table(window, rank));
    const auto lock = lock_if_threaded(window.mutex);
    return kept = std::move(table);
}

} // namespace weft::ompi::osc
