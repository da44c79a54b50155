// SPDX-License-Identifier: BSD-3-Clause
#include "runtime/telemetry_page.hpp"

#include "runtime/text.hpp"

#include <rte_telemetry.h>
#include <rte_version.h>

#include <memory>

namespace weft {
namespace {

/// Of the 16K of a reply, less the command and the page's own entries.
constexpr std::size_t page_bytes = (std::size_t{16} << 10) - 256;
constexpr std::size_t page_rows = RTE_TEL_MAX_DICT_ENTRIES - 2;
constexpr std::size_t max_string_length = RTE_TEL_MAX_STRING_LEN - 1;
/// So that any one row fits a page.
constexpr unsigned most_pieces = 8;
/// Quotes, a colon and a comma.
constexpr std::size_t punctuation = 6;

// Each returns the bytes that it adds to the JSON, or a few more.

std::size_t add_number(rte_tel_data &dict, const char *name, std::uint64_t value)
{
#if RTE_VERSION >= RTE_VERSION_NUM(23, 3, 0, 0)
    rte_tel_data_add_dict_uint(&dict, name, value);
#else
    rte_tel_data_add_dict_u64(&dict, name, value);
#endif
    return fmt::format("{}{}", name, value).size() + punctuation;
}

/// A long text goes on in NAME_2, NAME_3 and so on.
std::size_t add_text(rte_tel_data &dict, const char *name, std::string_view text)
{
    // DPDK drops control characters, and uses bytes past ASCII as a negative index.
    std::string rest = escape(text);
    std::size_t bytes = 0;
    for (unsigned number = 1; !rest.empty() && number <= most_pieces; ++number) {
        std::size_t length = std::min(rest.size(), max_string_length);
        if (const std::size_t space = rest.rfind(' ', length - 1);
            length < rest.size() && space != std::string::npos && space > length / 2)
            length = space + 1;
        const std::string key = number == 1 ? name : fmt::format("{}_{}", name, number);
        const std::string piece = rest.substr(0, length);
        rest.erase(0, length);
        rte_tel_data_add_dict_string(&dict, key.c_str(), piece.c_str());
        const auto escaped = std::ranges::count(piece, '"') + std::ranges::count(piece, '\\');
        bytes += key.size() + length + static_cast<std::size_t>(escaped) + punctuation;
    }
    return bytes;
}

} // namespace

// An array cannot hold dictionaries, so each row stands under its number.
std::size_t write_page(const StatsTable &rows, std::size_t first, rte_tel_data &reply)
{
    rte_tel_data_start_dict(&reply);
    add_number(reply, "rows", rows.size());
    std::size_t next = first;
    for (std::size_t bytes = 0; next < rows.size() && next - first < page_rows; ++next) {
        std::unique_ptr<rte_tel_data, void (*)(rte_tel_data *)> row(rte_tel_data_alloc(),
                                                                    rte_tel_data_free);
        if (!row)
            break;
        rte_tel_data_start_dict(row.get());
        const std::string key = std::to_string(next);
        bytes += key.size() + punctuation;
        for (const StatsField &field : rows[next].fields)
            bytes += field.kind == WEFT_FIELD_TEXT ? add_text(*row, field.name, field.text)
                                                   : add_number(*row, field.name, field.value);
        if (bytes > page_bytes)
            break;
        rte_tel_data_add_dict_container(&reply, key.c_str(), row.release(), 0);
    }
    if (next < rows.size())
        add_number(reply, "next", next);
    return next;
}

void write_error(std::string_view why, rte_tel_data &reply)
{
    rte_tel_data_start_dict(&reply);
    add_text(reply, "error", why);
}

} // namespace weft
