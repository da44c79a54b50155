// SPDX-License-Identifier: BSD-3-Clause
// A receiver that is short of memory makes its senders wait, and drops nothing. First it stops
// lending credit, and spends its headroom on what is already on its way. If even that is not
// enough, the next frame stays in the link, and so do all behind it, until there is memory.
#pragma once

#include "proto/engine.hpp"

namespace weft::proto {

/// Arrivals leave these for the receives that would free memory.
inline constexpr std::size_t blocks_for_posts = 64;

bool reserve_from_headroom(Engine &engine, std::size_t chunks) noexcept;

/// Makes sure that one frame's records can be made, with a bounce buffer of so many bytes. If it is
/// false, the frame has to wait.
inline bool reserve_for_arrival(Engine &engine, std::size_t buffered)
{
    const std::size_t chunks = BounceBuffer::chunks_for(buffered);
    return (engine.blocks.reserve(blocks_for_posts) && engine.chunks.reserve(chunks)) ||
           reserve_from_headroom(engine, chunks);
}

/// Whether lending has to stop. What the pools have free stands in for headroom that they have
/// taken.
bool is_short_of_memory(const Engine &engine);
std::string cause_of_shortage(const Engine &engine);
/// Only the first call logs.
void warn_of_shortage(Engine &engine) noexcept;

/// Fits the headroom to the credit windows, with `more` bytes of them to come. False if it cannot.
bool renew_headroom(Engine &engine, std::size_t more = 0) noexcept;

} // namespace weft::proto
