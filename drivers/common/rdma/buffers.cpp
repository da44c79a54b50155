// SPDX-License-Identifier: BSD-3-Clause
#include "common/rdma/buffers.hpp"

#include "common/rdma/registry.hpp"

#include <cerrno>

namespace weft::rdma {

Result<Slab> Slab::open(const Card &card, std::size_t buffers, Placement placement)
{
    const auto page = static_cast<std::size_t>(getpagesize());
    Mapping memory = WEFT_TRY(Mapping::anonymous(round_up(buffers * buffer_size, page), placement));
    const MutableBytes bytes = memory.bytes();
    MemoryPtr registered(ibv_reg_mr(card.domain.get(), bytes.data(), bytes.size(),
                                    unsigned{IBV_ACCESS_LOCAL_WRITE}));
    if (!registered)
        return card.error("register packet buffers", errno);
    return Slab{std::move(memory), std::move(registered)};
}

Result<> Buffers::grow()
{
    may_grow_ = false;
    Result<Slab> opened = Slab::open(card_, per_slab, placement_);
    if (!opened && registry_.evict_idle())
        opened = Slab::open(card_, per_slab, placement_);
    if (!opened)
        return opened.error();
    const Slab &slab = slabs_.emplace_back(std::move(*opened));
    for (std::size_t at = 0; at < per_slab; ++at) {
        Buffer &buffer = all_.emplace_back();
        buffer.data = slab.buffer(at);
        buffer.key = slab.key();
        give_back(buffer);
    }
    try_again();
    return {};
}

bool Buffers::try_to_grow() noexcept
try {
    return may_grow_ && grow();
} catch (const std::bad_alloc &) {
    return false;
}

} // namespace weft::rdma
