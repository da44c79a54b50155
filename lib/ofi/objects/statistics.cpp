// SPDX-License-Identifier: BSD-3-Clause
// FI_WEFT_STATS: one line, written at once, since the ranks of a job share a stream.
#include "ofi/info/address.hpp"
#include "ofi/objects/endpoint.hpp"

#include <weft/telemetry.h>

#include <cstdio>

namespace weft::ofi {
namespace {

/// Empty if the link has carried nothing.
std::string carried_by(const weft_row &link)
{
    std::string driver;
    std::string counts;
    bool is_used = false;
    for (const weft_field &field : std::span(link.fields, link.field_count)) {
        const std::string name = field.name;
        if (name == "driver")
            driver = field.text;
        if (name == "sent" || name == "received" || name == "rma" || name == "atomics") {
            counts += " " + name + "=" + std::to_string(field.value);
            is_used |= field.value != 0;
        }
    }
    return is_used ? driver + counts : "";
}

} // namespace

void print_statistics(weft_endpoint *endpoint)
{
    weft_address address;
    weft_endpoint_address(endpoint, &address);
    std::string carried;
    weft_report *links = nullptr;
    if (weft_worker_report(weft_endpoint_worker(endpoint), WEFT_TOPIC_LINKS, &links) != WEFT_OK)
        return warn(weft_last_error());
    const std::unique_ptr<weft_report, decltype(&weft_report_free)> owned(links, weft_report_free);
    for (const weft_row &link : std::span(links->rows, links->row_count))
        if (const std::string counts = carried_by(link); !counts.empty())
            carried += (carried.empty() ? " " : "; ") + counts;
    std::fprintf(stderr, "weft: %s%s\n", to_text(address).c_str(),
                 carried.empty() ? " carried nothing" : carried.c_str());
}

} // namespace weft::ofi
