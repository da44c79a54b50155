// SPDX-License-Identifier: BSD-3-Clause
// The internal messages of connected endpoints. Each tag has its step and the connector's token.
//
//     connector -> listener    request    private data
//     listener  -> connector   answer     if it accepts, the acceptor's weft_address; private data
//     connector -> acceptor    ready
//     either    -> the other   close status
#pragma once

#include <cstdint>

namespace weft::wire {

enum class ConnectionStep : std::uint8_t { request, answer, ready, disconnect };

/// The immediate data of an answer.
enum class ConnectReply : std::uint64_t {
    rejected,
    accepted,
    accepted_here, ///< The acceptor has the listener's IP, by whichever name that was reached.
};

inline constexpr unsigned token_bits = 56;
inline constexpr std::uint64_t token_mask = (std::uint64_t{1} << token_bits) - 1;

constexpr std::uint64_t connection_tag(ConnectionStep step, std::uint64_t token)
{
    return (0x80 | static_cast<std::uint64_t>(step)) << token_bits | (token & token_mask);
}

} // namespace weft::wire
