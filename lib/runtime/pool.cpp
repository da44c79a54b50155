// SPDX-License-Identifier: BSD-3-Clause
#include "runtime/pool.hpp"

#include "runtime/random.hpp"
#include "runtime/text.hpp"

#include <rte_errno.h>
#include <rte_mempool.h>

#include <limits>

namespace weft {
namespace {

static_assert(sizeof(rte_mempool_objhdr) == Pool::overhead);

// DPDK's ring and stack handlers reserve a slot for every block that a pool might ever hold, in
// EAL's fixed heap. This handler links free blocks through their own first word instead.
namespace free_list {

[[gnu::no_sanitize_address]] int enqueue(rte_mempool *pool, void *const *blocks, unsigned count)
{
    for (void *block : std::span(blocks, count))
        *static_cast<void **>(block) = std::exchange(pool->pool_data, block);
    return 0;
}

[[gnu::no_sanitize_address]] int dequeue(rte_mempool *pool, void **blocks, unsigned count)
{
    void *next = pool->pool_data;
    for (void *&block : std::span(blocks, count)) {
        if (!next)
            return -ENOBUFS;
        block = next;
        next = *static_cast<void **>(block);
    }
    pool->pool_data = next;
    return 0;
}

[[gnu::no_sanitize_address]] unsigned count(const rte_mempool *pool)
{
    unsigned found = 0;
    for (void *block = pool->pool_data; block; block = *static_cast<void **>(block))
        ++found;
    return found;
}

const char *registered_name()
{
    static const rte_mempool_ops ops = [] {
        rte_mempool_ops filled{};
        std::string_view("weft_free_list").copy(filled.name, sizeof filled.name - 1);
        filled.alloc = [](rte_mempool *) { return 0; };
        filled.enqueue = enqueue;
        filled.dequeue = dequeue;
        filled.get_count = count;
        rte_mempool_register_ops(&filled);
        return filled;
    }();
    return ops.name;
}

} // namespace free_list

Error eal_shortage(int code)
{
    return make_error(
        WEFT_ERR_RESOURCE,
        "EAL has no room for a mempool ({}); open fewer workers, or give EAL more memory with -m",
        rte_strerror(code));
}

Result<rte_mempool *> create_mempool(std::size_t block_size)
{
    // The provider has a copy of this library, so a count would not make the name unique.
    rte_mempool *pool = rte_mempool_create_empty(
        fmt::format("weft_{}", random_id()).c_str(), std::numeric_limits<int>::max(),
        static_cast<unsigned>(block_size), 0, 0, SOCKET_ID_ANY,
        RTE_MEMPOOL_F_NO_CACHE_ALIGN | RTE_MEMPOOL_F_NO_SPREAD | RTE_MEMPOOL_F_NO_IOVA_CONTIG);
    if (!pool)
        return eal_shortage(rte_errno);
    if (const int code = rte_mempool_set_ops_byname(pool, free_list::registered_name(), nullptr)) {
        rte_mempool_free(pool);
        return eal_shortage(-code);
    }
    return pool;
}

} // namespace

Pool::Pool(std::size_t block_size, Placement placement)
    : block_size_(round_up(block_size, alignof(void *))), placement_(placement)
{
}

Pool::~Pool()
{
    if (!mempool_)
        return;
    // rte_mempool_free would visit every block to no purpose.
    STAILQ_INIT(&mempool_->elt_list);
    rte_mempool_free(mempool_);
    for (const Mapping &mapping : mappings_)
        set_poisoned(mapping.bytes().data(), mapping.bytes().size(), false);
}

bool Pool::refill() noexcept
{
    if (!reserve(1))
        return false;
    cached_ = std::min<std::size_t>(batch, capacity_ - taken_);
    taken_ += cached_;
    rte_mempool_generic_get(mempool_, cache_.data(), static_cast<unsigned>(cached_), nullptr);
    return true;
}

bool Pool::grow_by(std::size_t count) noexcept
try {
    while (capacity_ - in_use() < count) {
        if (const Result<> grown = grow(); !grown) {
            shortage_ = grown.error();
            return false;
        }
    }
    return true;
} catch (const std::bad_alloc &) {
    shortage_ = out_of_memory();
    return false;
}

void Pool::spill() noexcept
{
    cached_ -= batch;
    taken_ -= batch;
    rte_mempool_generic_put(mempool_, &cache_[cached_], batch, nullptr);
}

Result<> Pool::grow()
{
    if (!mempool_) {
        mempool_ = WEFT_TRY(create_mempool(block_size_));
    }

    // Adding a block touches it, so add an eighth more at a time: a quiet worker stays small.
    const std::size_t stride = block_size_ + overhead;
    const std::size_t wanted = std::max<std::size_t>(batch, mempool_->populated_size / 8) * stride;
    if (unused_.size() < stride) {
        Result<Mapping> mapping = Mapping::anonymous(round_up(wanted, hugepage_size), placement_);
        if (!mapping && wanted > hugepage_size)
            mapping = Mapping::anonymous(hugepage_size, placement_);
        if (!mapping)
            return mapping.error();
        unused_ = mappings_.emplace_back(std::move(*mapping)).bytes();
    }
    const std::size_t length = std::min(wanted, unused_.size() / stride * stride);
    const int added = rte_mempool_populate_iova(mempool_, reinterpret_cast<char *>(unused_.data()),
                                                RTE_BAD_IOVA, length, nullptr, nullptr);
    if (added <= 0)
        return eal_shortage(added < 0 ? -added : ENOMEM);
    capacity_ += static_cast<std::size_t>(added);
    set_poisoned(unused_.data(), length, true);
    // All aligned alike, the blocks' busiest lines would crowd into half of the cache's sets.
    unused_ = unused_.subspan(std::min(length + 2 * cache_line, unused_.size()));
    return {};
}

} // namespace weft
