// SPDX-License-Identifier: BSD-3-Clause
// Remote memory by loads and stores. A worker lists its regions that lie in the shared pool in a
// table, which local peers map. A peer stores the key of the region that it is about to touch in
// its hazard word, and then checks that the region is still listed. The owner unpublishes a region,
// and then waits until no hazard word holds its key.
#pragma once

#include "runtime/list.hpp"
#include "runtime/peer_pool.hpp"
#include "runtime/shared_pool.hpp"

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>
#include <vector>

namespace weft::link {

/// What is needed to check an access.
struct Bounds {
    std::uint64_t base; ///< The offset by which peers name the first byte.
    std::uint64_t length;
    std::uint32_t rights;
    std::uint32_t serial; ///< Tells the region from a later one with its key.

    bool allows(std::uint32_t needed) const { return (needed & ~rights) == 0; }
    bool holds(std::uint64_t offset, std::uint64_t bytes) const
    {
        return offset >= base && offset - base <= length && bytes <= length - (offset - base);
    }
};

/// The shared memory. A region that finds no place here is reached by messages.
struct RegionTableLayout {
    static constexpr unsigned hash_bits = 12;
    static constexpr std::size_t places = 4;

    struct alignas(cache_line) Entry {
        std::atomic<std::uint64_t> name; ///< The rest does not change while a peer holds this name.
        std::uint64_t pool_offset;
        Bounds bounds;
    };

    /// 0 is no name, so the one key that would have it is never listed.
    static std::uint64_t name_of(std::uint64_t key) { return key + 1; }
    static std::size_t first_place(std::uint64_t key)
    {
        return key * 0x9e3779b97f4a7c15 >> (64 - hash_bits);
    }

    /// How many of the owner's endpoints count accesses, and so must be told of each.
    std::atomic<std::uint32_t> counting;
    std::array<Entry, (std::size_t{1} << hash_bits) + places - 1> entries;
};

/// One channel's view of the peer's regions, and of the peer's accesses to ours. A driver that can
/// map the peer's pool fills it in.
struct PeerRegions : ListNode<PeerRegions> {
    PeerRegions() = default;
    PeerRegions(const PeerRegions &) = delete;
    PeerRegions &operator=(const PeerRegions &) = delete;
    ~PeerRegions() { List<PeerRegions, PeerRegions>::exclude(*this); }

    struct DirectAccess {
        std::byte *start = nullptr; ///< Null if the bytes cannot be reached, for any reason.
        std::uint32_t serial = 0;
    };

    /// Where the bytes lie here, until leave().
    DirectAccess enter(std::uint64_t key, std::uint64_t offset, std::uint64_t length,
                       std::uint32_t rights) const
    {
        const std::uint64_t name = RegionTableLayout::name_of(key);
        const RegionTableLayout::Entry *entry = region_table && name != 0 ? find(key) : nullptr;
        if (!entry)
            return {};
        // These pair with the store in SharedRegionTable::unpublish() or the driver's, and with
        // is_being_accessed().
        our_hazard->store(name, std::memory_order_seq_cst);
        if (entry->name.load(std::memory_order_seq_cst) == name &&
            access_allowed->load(std::memory_order_seq_cst) != 0) [[likely]] {
            std::uint64_t start = entry->pool_offset;
            const Bounds bounds = entry->bounds;
            start += offset - bounds.base;
            asm("" : "+r"(start)); // The value that is checked is the one that is used.
            if (bounds.allows(rights) && bounds.holds(offset, length)) [[likely]]
                if (std::byte *bytes = pool.find(start, length)) [[likely]]
                    return {bytes, bounds.serial};
        }
        leave();
        return {};
    }

    /// Pairs with the load in is_being_accessed().
    void leave() const { our_hazard->store(0, std::memory_order_release); }

    bool peer_has_counters() const
    {
        return region_table && region_table->counting.load(std::memory_order_relaxed) != 0;
    }

    bool is_open() const
    {
        return region_table && access_allowed->load(std::memory_order_relaxed) != 0;
    }
    bool allows_peer_access() const { return List<PeerRegions, PeerRegions>::is_listed(*this); }

    /// Whether the peer is in that region of ours now; with no key, in any.
    bool is_being_accessed(std::optional<std::uint64_t> key = {}) const
    {
        const std::uint64_t name = peer_hazard ? peer_hazard->load(std::memory_order_seq_cst) : 0;
        return name != 0 && (!key || name == RegionTableLayout::name_of(*key));
    }

    const RegionTableLayout *region_table = nullptr; ///< The peer's.
    mutable PeerPool pool;
    const std::atomic<std::uint32_t> *access_allowed = nullptr; ///< The peer reads `our_hazard`.
    std::atomic<std::uint64_t> *our_hazard = nullptr;
    const std::atomic<std::uint64_t> *peer_hazard = nullptr; ///< The peer's, until it has left.

private:
    const RegionTableLayout::Entry *find(std::uint64_t key) const
    {
        for (const auto &entry :
             std::span(region_table->entries)
                 .subspan(RegionTableLayout::first_place(key), RegionTableLayout::places))
            if (entry.name.load(std::memory_order_relaxed) == RegionTableLayout::name_of(key))
                return &entry;
        return nullptr;
    }
};

/// The owner's side.
class SharedRegionTable {
public:
    using Place = std::optional<std::size_t>;

    explicit SharedRegionTable(const SharedPool &shared_pool) : pool_(shared_pool) {}

    /// For a driver, as its link opens. Until then nothing is listed.
    Result<> share();
    const Descriptor &file() const { return file_; }
    void watch(PeerRegions &regions) { peers_.push_back(regions); }

    /// Whether it would be listed, but for the key.
    bool has_no_slot(std::uint64_t key, Bytes memory) const;
    Place list(std::uint64_t key, Bytes memory, const Bounds &bounds);
    /// No access starts after this. The slot is kept until free_slot().
    void unpublish(Place place);
    bool is_being_accessed(std::uint64_t key);
    void free_slot(Place place);

    void add_counting_endpoints(int count);

private:
    Place free_place(std::uint64_t key) const;

    const SharedPool &pool_;
    Descriptor file_;
    Mapping mapping_;
    RegionTableLayout *layout_ = nullptr;
    std::vector<bool> taken_;
    List<PeerRegions, PeerRegions> peers_;
};

} // namespace weft::link
