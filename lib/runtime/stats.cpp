// SPDX-License-Identifier: BSD-3-Clause
#include "runtime/stats.hpp"

namespace weft {
namespace {

StatsRow finding(std::string_view item, std::string_view usable, std::string_view detail,
                 std::string_view remedy)
{
    StatsRow row;
    row.text("item", item).text("usable", usable).text("detail", detail).text("remedy", remedy);
    return row;
}

} // namespace

StatsRow &StatsRow::count(const char *name, std::uint64_t value)
{
    fields.push_back({name, WEFT_FIELD_COUNT, value, {}});
    return *this;
}

StatsRow &StatsRow::level(const char *name, std::uint64_t value)
{
    fields.push_back({name, WEFT_FIELD_LEVEL, value, {}});
    return *this;
}

StatsRow &StatsRow::milliseconds(const char *name, Duration value)
{
    const auto whole = std::max(value, Duration{}) / std::chrono::milliseconds(1);
    return level(name, static_cast<std::uint64_t>(whole));
}

StatsRow &StatsRow::text(const char *name, std::string_view value)
{
    if (!value.empty())
        fields.push_back({name, WEFT_FIELD_TEXT, 0, std::string(value)});
    return *this;
}

StatsRow offered(std::string_view item, std::string_view detail)
{
    return finding(item, "yes", detail, {});
}

StatsRow limited(std::string_view item, std::string_view detail, std::string_view remedy)
{
    return finding(item, "partly", detail, remedy);
}

StatsRow lacking(std::string_view item, std::string_view detail, std::string_view remedy)
{
    return finding(item, "no", detail, remedy);
}

StatsRow lacking(std::string_view item, const Error &error)
{
    const std::string_view line = error.message;
    const std::size_t cut = line.find("; ");
    return lacking(item, line.substr(0, cut),
                   cut == std::string_view::npos ? "" : line.substr(cut + 2));
}

} // namespace weft
