// SPDX-License-Identifier: BSD-3-Clause
#include "runtime/peer_pool.hpp"

#include "runtime/limits.hpp"

#include <algorithm>
#include <bit>

namespace weft {
namespace {

constexpr std::size_t most_parts = 64;
/// Of `ulimit -v`, for each peer. The address space is the program's.
constexpr std::size_t share_of_limit = 64;

} // namespace

Result<PeerPool> PeerPool::open(Descriptor file)
{
    WEFT_TRY(check_sealed(file));
    PeerPool pool;
    pool.capacity_ = file_size(file);
    pool.file_ = std::move(file);
    return pool;
}

void PeerPool::unpin()
{
    --pins_;
    trim();
}

void PeerPool::trim()
{
    if (pins_ != 0 || (mapped_ <= most_mapped_ && others_.size() < most_parts))
        return;
    others_.clear();
    latest_ = {};
    mapped_ = 0;
}

std::byte *PeerPool::find_elsewhere(std::uint64_t offset, std::uint64_t length) noexcept
try {
    if (offset >= capacity_ || length > capacity_ - offset)
        return nullptr;
    for (Part &part : others_) {
        if (part.holds(offset, length)) {
            std::swap(part, latest_);
            return latest_.at(offset);
        }
    }
    most_mapped_ = std::max(soft_limit(RLIMIT_AS) / share_of_limit, 2 * hugepage_size);
    trim();
    // Parts grow with the offsets in use, so that few cover the pool.
    const std::size_t end = offset + std::max<std::uint64_t>(length, 1);
    const std::size_t unit =
        std::max(hugepage_size, std::min(std::bit_ceil(end), std::bit_floor(most_mapped_ / 8)));
    const std::size_t start = offset / unit * unit;
    Result<Mapping> mapping =
        Mapping::of_file(file_, start, std::min(round_up(end, unit), capacity_) - start);
    if (!mapping)
        return nullptr;
    mapping->keep_from_children();
    others_.push_back({start, std::move(*mapping)});
    std::swap(others_.back(), latest_);
    mapped_ += latest_.mapping.bytes().size();
    return latest_.at(offset);
} catch (const std::bad_alloc &) {
    return nullptr;
}

} // namespace weft
