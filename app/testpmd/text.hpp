// SPDX-License-Identifier: BSD-3-Clause
// Numbers and outside text, as they are read and printed.
#pragma once

#include <weft/result.hpp>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace testpmd {

constexpr std::uint64_t kibi = 1024;
constexpr std::uint64_t mebi = 1024 * kibi;
constexpr std::uint64_t gibi = 1024 * mebi;

/// A decimal number that may end in K, M or G. Empty if it is none, or overflows.
std::optional<std::uint64_t> parse_amount(std::string_view text);
/// With the largest of those suffixes that is exact.
std::string amount_text(std::uint64_t amount);

/// In quotes, and cut short if it is long.
std::string quote(std::string_view text);
/// With every byte that could break a line or steer a terminal written as \xNN.
std::string printable(std::string_view text);
std::string json_string(std::string_view text);

inline weft::Error invalid(std::string message) { return {WEFT_ERR_INVALID, std::move(message)}; }
/// "cannot ACTION: " and errno's text.
weft::Error system_error(const std::string &action);

} // namespace testpmd
