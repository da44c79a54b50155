// SPDX-License-Identifier: BSD-3-Clause
// The bytes of a message, for --touch and --verify.
#pragma once

#include "test.hpp"

#include <cstddef>
#include <span>

namespace testpmd {

constexpr std::size_t cache_line = 64;

/// Fills the message with what belongs to its serial number.
void write_payload(DataMode handling, std::span<std::byte> message, std::uint64_t serial);
/// Touching reads a byte of each cache line; verifying reads them all.
bool payload_is_correct(DataMode handling, std::span<const std::byte> message,
                        std::uint64_t serial);

/// How a run ends in which `errors` messages did not hold.
weft::Result<> payload_error(std::uint64_t errors);

} // namespace testpmd
