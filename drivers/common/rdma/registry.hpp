// SPDX-License-Identifier: BSD-3-Clause
// Registering users' memory with the card: for one operation, or for longer where it is known when
// the pages go. That is so in the shared pool, and with the `cache` option.
#pragma once

#include "common/rdma/card.hpp"
#include "common/rdma/unmap_watch.hpp"
#include "runtime/list.hpp"
#include "runtime/shared_pool.hpp"

#include <map>

namespace weft::rdma {

enum class Use : unsigned {
    source = 0,
    target = IBV_ACCESS_LOCAL_WRITE,
    peers_source = IBV_ACCESS_REMOTE_READ,
};

/// Memory as the card knows it.
struct Registered {
    MemoryPtr handle; ///< Null if there is none, or no longer.
    std::uint64_t address = 0;
};

struct Pin : ListNode<> {
    enum class Life : std::uint8_t {
        operation, ///< Others that name the very same bytes meanwhile may share it.
        pool,
        watched,
        stale,
    };

    /// For bytes within it.
    wire::Extent extent(Bytes bytes) const;

    Registered registered;
    UnmapLog::Range range{};
    Use use{};
    Life life{};
    std::size_t users = 0;
};

class RegistrationCache {
public:
    RegistrationCache(const Card &card, const SharedPool &pool, std::size_t cache);

    /// Whether a registration of this memory would serve later operations too.
    bool would_keep(Bytes memory) const { return watch_ || pool_.holds(memory); }

    /// Null if the card cannot have it now. The caller then copies.
    Pin *pin(Bytes memory, Use use);
    void unpin(Pin &pin);
    /// No peer reads through it after this, although it may have other users.
    static void revoke(Pin &pin);

    /// For a region; `access` has IBV_ACCESS_* flags.
    Registered register_memory(Bytes memory, unsigned access);

    /// Gives up what is not in use, to make room. False if there was none.
    bool evict_idle();
    /// Lets go of the pages that have been unmapped.
    void catch_up();

private:
    Pin *find(UnmapLog::Range range, Use use, bool trust_watched);
    void destroy(Pin &pin);

    const Card &card_;
    const SharedPool &pool_;
    const UnmapWatch *watch_ = nullptr;
    std::size_t most_idle_bytes_;
    std::multimap<std::pair<Use, std::uintptr_t>, Pin> pins_; ///< By their start.
    List<Pin> idle_;                                          ///< The longest unused first.
    std::size_t idle_bytes_ = 0;
    std::uint64_t holes_seen_ = 0;
    std::uint64_t unmaps_seen_ = 0;
};

} // namespace weft::rdma
