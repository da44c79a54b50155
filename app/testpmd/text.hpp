// SPDX-License-Identifier: BSD-3-Clause
// Numbers and outside text, as they are read and printed.
#pragma once

#include <weft/result.hpp>

#include <fmt/ranges.h>

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <optional>
#include <span>
#include <string>
#include <string_view>

/// Evaluates to the value of a Result. If it holds an error, the enclosing function returns that.
#define WEFT_TRY(...)                                                                              \
    __extension__({                                                                                \
        auto tried_ = (__VA_ARGS__);                                                               \
        if (!tried_)                                                                               \
            return tried_.error();                                                                 \
        testpmd::value_of(std::move(tried_));                                                      \
    })

namespace testpmd {

template <typename T>
T value_of(weft::Result<T> &&result)
{
    if constexpr (!std::is_void_v<T>)
        return std::move(*result);
}

using Seconds = std::chrono::duration<double>;

constexpr std::uint64_t kibi = 1024;
constexpr std::uint64_t mebi = 1024 * kibi;
constexpr std::uint64_t gibi = 1024 * mebi;

/// A decimal number that may end in K, M or G. Empty if it is none, or overflows.
std::optional<std::uint64_t> parse_amount(std::string_view text);
/// With the largest of those suffixes that is exact.
std::string amount_text(std::uint64_t amount);
/// A decimal number from 0 to a day. The error calls it `name`.
weft::Result<Seconds> parse_seconds(const std::string &name, std::string_view text);

/// How a process ended, from its wait status.
std::string ending_text(int status);

/// A title, and under it the cells in columns.
std::string paragraph(std::string_view title, std::span<const std::string> cells);

/// In quotes, and cut short if it is long.
std::string quote(std::string_view text);
/// With every byte that could break a line or steer a terminal written as \xNN.
std::string printable(std::string_view text);

/// Printable, and with what would end a field or start a formula written as \xNN too.
std::string csv_field(std::string_view text);

template <typename... Args>
weft::Error invalid(fmt::format_string<Args...> format, Args &&...args)
{
    return {WEFT_ERR_INVALID, fmt::vformat(format, fmt::make_format_args(args...))};
}
/// Writes and flushes.
weft::Result<> write_results(std::string_view text, std::FILE *stream = stdout);
/// "cannot ACTION: " and errno's text.
weft::Error system_error(const std::string &action);

} // namespace testpmd
