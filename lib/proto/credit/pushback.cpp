// SPDX-License-Identifier: BSD-3-Clause
#include "proto/credit/pushback.hpp"

#include "runtime/log.hpp"
#include "runtime/text.hpp"

namespace weft::proto {
namespace {

const Log pushback_log("engine");

/// A mapping for each of the two pools. The first such step also covers peers' initial credit.
constexpr std::size_t headroom_step = 2 * hugepage_size;

/// What messages could take, beyond the initial credit.
std::size_t credit_bytes_granted(const Engine &engine)
{
    return static_cast<std::size_t>(
        engine.credit_pool(wire::CreditType::bytes).window_growth +
        engine.credit_pool(wire::CreditType::announcements).window_growth * wire::cost_in_bytes(0));
}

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
    warn_of_shortage(engine);
    return is_freed && engine.blocks.reserve(blocks_for_posts) && engine.chunks.reserve(chunks);
}

bool is_short_of_memory(const Engine &engine)
{
    constexpr std::size_t margin = std::size_t{256} << 10;
    const auto is_still_short = [&](const Pool &pool) {
        return pool.shortage().status != WEFT_OK &&
               pool.spare_bytes() < credit_bytes_granted(engine) + margin;
    };
    return engine.headroom.is_lacking &&
           (engine.blocks.spare_bytes() < margin || is_still_short(engine.blocks) ||
            is_still_short(engine.chunks));
}

std::string cause_of_shortage(const Engine &engine)
{
    // The headroom can be refused before any pool is.
    return engine.shortage().status != WEFT_OK
               ? engine.shortage().message
               : system_error("reserve memory for arriving messages", ENOMEM).message;
}

void warn_of_shortage(Engine &engine) noexcept
{
    engine.headroom.has_warned =
        engine.headroom.has_warned || if_memory_allows([&] {
            pushback_log.warning(
                "senders have to wait until the application receives its unexpected messages: {}",
                cause_of_shortage(engine));
        });
}

bool renew_headroom(Engine &engine, std::size_t more) noexcept
{
    return engine.headroom.resize(
        round_up(credit_bytes_granted(engine) + more + headroom_step, headroom_step));
}

} // namespace weft::proto
