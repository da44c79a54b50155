// SPDX-License-Identifier: BSD-3-Clause
// Building the one-line messages of errors and logs.
#pragma once

#include "runtime/result.hpp"

#include <fmt/core.h>

#include <new>
#include <string>
#include <string_view>

namespace weft {

/// Words that need no memory: they fit within a string.
inline constexpr const char *no_memory = "out of memory";

/// It keeps the status even if there is no memory for the words, so a failure can always be told.
template <typename... Args>
[[gnu::cold]] Error make_error(Status status, fmt::format_string<Args...> format,
                               Args &&...args) noexcept
try {
    return {status, fmt::vformat(format, fmt::make_format_args(args...))};
} catch (const std::bad_alloc &) {
    return {status, status == WEFT_ERR_RESOURCE ? no_memory : "(out of memory)"};
}

inline Error out_of_memory() noexcept { return {WEFT_ERR_RESOURCE, no_memory}; }

/// With each byte that is not printable ASCII written as \xNN. `keep_utf8` spares those above it.
std::string escape(std::string_view text, bool keep_utf8 = false);
/// Outside text in quotes, shortened, with control characters escaped so that it stays one line.
std::string quote(std::string_view text, std::size_t longest = 120);

/// "4096" as "4K", where that is exact.
std::string size_text(std::size_t bytes);

/// "cannot ACTION: CAUSE" for an errno value, with the limit to raise where there is one.
Error system_error(std::string_view action, int code);

/// Refusing the flags that it does not know lets a later release give them a meaning.
inline Result<> check_flags(std::uint64_t flags, std::uint64_t valid,
                            const char *subject = "this operation")
{
    if ((flags & ~valid) != 0)
        return make_error(WEFT_ERR_INVALID,
                          "the flags with value {} do not apply to {}; weft.h lists those that do",
                          flags & ~valid, subject);
    return {};
}

} // namespace weft
