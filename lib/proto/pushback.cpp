// SPDX-License-Identifier: BSD-3-Clause
#include "proto/pushback.hpp"

#include "runtime/log.hpp"

namespace weft::proto {
namespace {

const Log pushback_log("engine");

/// A mapping for each of the two pools. The first such step also covers peers' opening credit.
constexpr std::size_t headroom_step = 2 * hugepage_size;

} // namespace

bool Headroom::resize(std::size_t bytes) noexcept
{
    if (bytes == mapping_.bytes().size())
        return true;
    if (!mapping_.bytes().empty())
        return mapping_.resize(bytes);
    if_memory_allows([&] {
        if (Result<Mapping> made = Mapping::anonymous(bytes, {.hugepages = false}))
            mapping_ = std::move(*made);
    });
    return !mapping_.bytes().empty();
}

bool reserve_from_headroom(Engine &engine, std::size_t chunks) noexcept
{
    engine.headroom.is_lacking = true;
    const bool is_freed = engine.headroom.give_up();
    if (!std::exchange(engine.headroom.has_warned, true))
        pushback_log.warning("senders have to wait until this side receives what it holds: ",
                             engine.shortage().message);
    return is_freed && engine.blocks.reserve(blocks_for_posts) && engine.chunks.reserve(chunks);
}

bool renew_headroom(Engine &engine, std::size_t more) noexcept
{
    const std::int64_t lent =
        engine.lender(wire::Currency::bytes).widened +
        engine.lender(wire::Currency::announcements).widened * wire::cost_in_bytes(0);
    const std::size_t wanted = static_cast<std::size_t>(lent) + more + headroom_step;
    return engine.headroom.resize(round_up(wanted, headroom_step));
}

} // namespace weft::proto
