// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <weft/weft.h>

#include <atomic>
#include <cstdint>

namespace weft {

/// A slot of the peer table, and the slot's generation, which tells a stale handle from a live one.
enum class PeerId : weft_peer { any = WEFT_ANY_PEER };

/// Equals no handle whose slot exists, not even `any`.
inline constinit const std::atomic<PeerId> no_peer{PeerId{~weft_peer{0}}};

constexpr PeerId make_peer_id(std::uint32_t slot, std::uint32_t generation)
{
    return PeerId{weft_peer{generation} << 32 | slot};
}

constexpr std::uint32_t slot_of(PeerId peer) { return static_cast<std::uint32_t>(peer); }

} // namespace weft
