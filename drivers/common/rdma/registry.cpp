// SPDX-License-Identifier: BSD-3-Clause
#include "common/rdma/registry.hpp"

#include "runtime/log.hpp"
#include "runtime/random.hpp"

#include <cerrno>

namespace weft::rdma {
namespace {

const Log registry_log("rdma");

constexpr std::size_t max_pins = 4096;
constexpr std::size_t idle_pool_bytes = std::size_t{1} << 30;

std::size_t size_of(const Pin &pin) { return pin.range.end - pin.range.start; }

/// Cards use a key again soon. With an address drawn at random, what a peer was told of one
/// registration never fits a later one. The offset within the largest page must stay.
std::uint64_t random_iova(std::uintptr_t address)
{
    constexpr std::uint64_t largest_page = std::uint64_t{1} << 30;
    return (random_id() >> 2) / largest_page * largest_page + address % largest_page;
}

} // namespace

wire::Extent Pin::extent(Bytes bytes) const
{
    return {registered.address + (reinterpret_cast<std::uintptr_t>(bytes.data()) - range.start),
            bytes.size(),
            use == Use::peers_source ? registered.handle->rkey : registered.handle->lkey};
}

RegistrationCache::RegistrationCache(const Card &card, const SharedPool &pool, std::size_t cache)
    : card_(card), pool_(pool), most_idle_bytes_(cache != 0 ? cache : idle_pool_bytes)
{
    if (cache == 0)
        return;
    static std::atomic_flag warned;
    if (const Result<const UnmapWatch *> &watch = UnmapWatch::get())
        watch_ = *watch;
    else if (!warned.test_and_set())
        registry_log.warning("registrations are not cached: {}; that takes Linux 5.11 (6.10 on "
                             "Arm), and a sandbox that allows it",
                             watch.error().message);
}

Registered RegistrationCache::register_memory(Bytes memory, unsigned access)
{
    const auto start = reinterpret_cast<std::uintptr_t>(memory.data());
    const bool for_peers = (access & (IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE)) != 0;
    const std::uint64_t address = for_peers ? random_iova(start) : start;
    int code = 0;
    do {
        MemoryPtr handle(ibv_reg_mr_iova2(card_.domain.get(),
                                          const_cast<std::byte *>(memory.data()), memory.size(),
                                          address, access));
        if (handle)
            return {std::move(handle), address};
        code = errno;
    } while (code == ENOMEM && evict_idle());

    static std::atomic_flag warned;
    try {
        if (code == ENOMEM && !warned.test_and_set())
            registry_log.warning("large transfers are copied, which is slower: {}",
                                 locked_memory_remedy());
    } catch (const std::bad_alloc &) {
        warned.clear();
    }
    return {};
}

Pin *RegistrationCache::find(UnmapLog::Range range, Use use, bool trust_watched)
{
    constexpr int most_looked_at = 8;
    auto at = pins_.upper_bound({use, range.start});
    for (int looked = 0; looked < most_looked_at && at != pins_.begin(); ++looked) {
        Pin &pin = (--at)->second;
        const bool lasts =
            pin.life == Pin::Life::pool || (pin.life == Pin::Life::watched && trust_watched);
        const bool is_same = pin.life == Pin::Life::operation && pin.range.start == range.start &&
                             pin.range.end == range.end;
        if (pin.use == use && (is_same || (lasts && pin.range.end >= range.end)))
            return &pin;
    }
    return nullptr;
}

Pin *RegistrationCache::pin(Bytes memory, Use use)
{
    const auto start = reinterpret_cast<std::uintptr_t>(memory.data());
    const UnmapLog::Range range{start, start + memory.size()};
    const bool in_pool = pool_.holds(memory);
    const bool settled = watch_ && !in_pool && watch_->is_settled();
    catch_up();
    if (Pin *found = find(range, use, settled)) {
        if (found->users++ == 0) {
            idle_.remove(*found);
            idle_bytes_ -= size_of(*found);
        }
        return found;
    }

    if (pins_.size() == max_pins && idle_.empty())
        return nullptr;
    if (pins_.size() == max_pins)
        destroy(*idle_.front());
    Pin made{
        {}, register_memory(memory, static_cast<unsigned>(use)), range, use, Pin::Life::operation,
        1};
    if (!made.registered.handle)
        return nullptr;
    if (in_pool)
        made.life = Pin::Life::pool;
    else if (watch_ && watch_->watch(range))
        made.life = Pin::Life::watched;
    try {
        return &pins_.emplace(std::pair(use, start), std::move(made))->second;
    } catch (const std::bad_alloc &) {
        return nullptr;
    }
}

void RegistrationCache::unpin(Pin &pin)
{
    if (--pin.users != 0)
        return;
    idle_.push_back(pin);
    idle_bytes_ += size_of(pin);
    if (pin.life == Pin::Life::operation || pin.life == Pin::Life::stale ||
        size_of(pin) > most_idle_bytes_)
        destroy(pin);
    while (idle_bytes_ > most_idle_bytes_)
        destroy(*idle_.front());
}

void RegistrationCache::revoke(Pin &pin)
{
    pin.life = Pin::Life::stale;
    pin.registered.handle.reset();
}

void RegistrationCache::destroy(Pin &pin)
{
    idle_.remove(pin);
    idle_bytes_ -= size_of(pin);
    auto at = pins_.lower_bound({pin.use, pin.range.start});
    while (&at->second != &pin)
        ++at;
    pins_.erase(at);
}

bool RegistrationCache::evict_idle()
{
    const bool any = !idle_.empty();
    while (!idle_.empty())
        destroy(*idle_.front());
    return any;
}

void RegistrationCache::catch_up()
{
    const auto forget = [this](UnmapLog::Range gone) {
        for (auto at = pins_.begin(); at != pins_.end();) {
            Pin &pin = (at++)->second;
            if (!pin.range.overlaps(gone))
                continue;
            pin.life = Pin::Life::stale;
            if (pin.users == 0)
                destroy(pin);
        }
    };
    pool_.unmap_log().catch_up(holes_seen_, forget);
    if (watch_)
        watch_->news().catch_up(unmaps_seen_, forget);
}

} // namespace weft::rdma
