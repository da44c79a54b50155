// SPDX-License-Identifier: BSD-3-Clause
#include "info.hpp"

#include "text.hpp"

#include <weft/telemetry.hpp>

#include <cstdio>

namespace testpmd {
namespace {

void print_line(std::string_view item, std::string_view usable, std::string_view detail)
{
    std::printf("%-20s%-8s%s\n", printable(item).c_str(), printable(usable).c_str(),
                printable(detail).c_str());
}

void print_as_table(const weft::Report &host)
{
    print_line("", "usable", "why");
    for (const weft::Row &row : host) {
        print_line(row.text("item"), row.text("usable"), row.text("detail"));
        if (row.find("remedy"))
            print_line("", "", "to mend it: " + std::string(row.text("remedy")));
    }
}

void print_as_json(const weft::Report &host)
{
    for (const weft::Row &row : host) {
        std::string members;
        for (const char *name : {"item", "usable", "detail", "remedy"})
            extend(members, ",", json_string(name) + ":" + json_string(row.text(name)));
        std::printf("{%s}\n", members.c_str());
    }
}

} // namespace

weft::Result<> print_info(weft::Result<weft::Runtime> runtime, Format format)
{
    if (format == Format::csv)
        return invalid("--info has no CSV form; give --json, or neither");
    const weft::Result<weft::Report> host =
        runtime ? weft::Report::of(*runtime, WEFT_TOPIC_HOST) : runtime.error();
    if (!host)
        return host.error();
    (format == Format::json ? print_as_json : print_as_table)(*host);
    if (std::fflush(stdout) != 0 || std::ferror(stdout))
        return system_error("write the results");
    return {};
}

} // namespace testpmd
