// SPDX-License-Identifier: BSD-3-Clause
#include "runtime/peer_pool.hpp"

#include "runtime/unwinding.hpp"

#include <unistd.h>

#include <algorithm>
#include <bit>

namespace weft {

Result<PeerPool> PeerPool::open(const Descriptor &file)
{
    Result<Mapping> first_page = Mapping::shared(file, static_cast<std::size_t>(getpagesize()));
    if (!first_page)
        return first_page.error();
    PeerPool pool;
    pool.mapping_ = std::move(*first_page);
    pool.capacity_ = file_size(file);
    return pool;
}

void PeerPool::unpin()
{
    if (--pins_ == 0)
        outgrown_.clear();
}

std::byte *PeerPool::map_more(std::uint64_t offset, std::uint64_t length) noexcept
{
    if (offset >= capacity_ || length > capacity_ - offset)
        return nullptr;
    const std::size_t wanted =
        std::min(std::bit_ceil(offset + std::max<std::uint64_t>(length, 1)), capacity_);
    if (pins_ == 0)
        return mapping_.resize(wanted) ? mapping_.bytes().data() + offset : nullptr;

    Mapping larger = mapping_.duplicate(wanted);
    if (larger.bytes().empty() || !if_memory_allows([this] { outgrown_.emplace_front(); }))
        return nullptr;
    outgrown_.front() = std::exchange(mapping_, std::move(larger));
    return mapping_.bytes().data() + offset;
}

} // namespace weft
