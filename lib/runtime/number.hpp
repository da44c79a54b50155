// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <charconv>
#include <concepts>
#include <optional>
#include <string_view>

namespace weft {

/// Empty unless all of the text is a decimal number that fits the type.
template <std::unsigned_integral T>
std::optional<T> parse_number(std::string_view text)
{
    T value = 0;
    const auto [end, problem] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (problem != std::errc() || end != text.data() + text.size())
        return std::nullopt;
    return value;
}

} // namespace weft
