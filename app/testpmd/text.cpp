// SPDX-License-Identifier: BSD-3-Clause
#include "text.hpp"

#include <sys/wait.h>

#include <cctype>
#include <cerrno>
#include <charconv>
#include <cstdio>
#include <system_error>

namespace testpmd {
namespace {

constexpr std::pair<std::uint64_t, char> units[] = {{gibi, 'G'}, {mebi, 'M'}, {kibi, 'K'}};

/// Writes what is not printable ASCII, and each letter of `also`, as \xNN.
std::string escape(std::string_view text, std::string_view also = {})
{
    std::string escaped;
    for (const char letter : text) {
        const auto code = static_cast<unsigned char>(letter);
        if (code >= ' ' && code <= '~' && also.find(letter) == std::string_view::npos)
            escaped += letter;
        else
            escaped += fmt::format("\\x{:02x}", code);
    }
    return escaped;
}

} // namespace

std::optional<std::uint64_t> parse_amount(std::string_view text)
{
    std::uint64_t unit = 1;
    for (const auto &[size, suffix] : units)
        if (!text.empty() && std::toupper(static_cast<unsigned char>(text.back())) == suffix)
            unit = size;
    text.remove_suffix(unit == 1 ? 0 : 1);
    std::uint64_t number = 0;
    const auto [stop, problem] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (problem != std::errc() || stop != text.data() + text.size() || number > UINT64_MAX / unit)
        return std::nullopt;
    return number * unit;
}

std::string amount_text(std::uint64_t amount)
{
    for (const auto &[unit, suffix] : units)
        if (amount != 0 && amount % unit == 0)
            return std::to_string(amount / unit) + suffix;
    return std::to_string(amount);
}

weft::Result<Seconds> parse_seconds(const std::string &name, std::string_view text)
{
    constexpr double day = 86400;
    double seconds = -1;
    const auto parsed = std::from_chars(text.data(), text.data() + text.size(), seconds);
    if (parsed.ptr == text.data() + text.size() && seconds >= 0 && seconds <= day)
        return Seconds(seconds);
    return invalid("{} cannot be {}; give seconds from 0 to 86400, such as 1 or 0.5", name,
                   quote(text));
}

std::string ending_text(int status)
{
    return WIFSIGNALED(status) ? fmt::format("was killed by signal {}", WTERMSIG(status))
                               : fmt::format("exited with status {}", WEXITSTATUS(status));
}

std::string paragraph(std::string_view title, std::span<const std::string> cells)
{
    constexpr std::size_t column_width = 32;
    constexpr std::size_t line_width = 3 * column_width;
    std::string text(title);
    std::size_t used = line_width;
    for (const std::string &cell : cells) {
        const std::size_t padding = column_width - (used + 1) % column_width + 1;
        const bool fits = used + padding + cell.size() <= line_width;
        text.append(fits ? std::string(padding, ' ') : "\n  ").append(cell);
        used = (fits ? used + padding : 0) + cell.size();
    }
    return text + '\n';
}

std::string quote(std::string_view text)
{
    constexpr std::size_t longest = 80;
    return '\'' + std::string(text.substr(0, longest)) + (text.size() > longest ? "...'" : "'");
}

std::string printable(std::string_view text) { return escape(text); }

std::string csv_field(std::string_view text) { return escape(text, ",\"=+-@"); }

weft::Result<> write_results(std::string_view text, std::FILE *stream)
{
    std::fwrite(text.data(), 1, text.size(), stream);
    if (std::fflush(stream) != 0 || std::ferror(stream))
        return system_error("write the results");
    return {};
}

weft::Error system_error(const std::string &action)
{
    return {WEFT_ERR_RESOURCE, "cannot " + action + ": " + std::generic_category().message(errno)};
}

} // namespace testpmd
