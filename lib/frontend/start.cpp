// SPDX-License-Identifier: BSD-3-Clause
#include "frontend/start.hpp"

#include "core/call.hpp"
#include "core/runtime.hpp"
#include "runtime/interfaces.hpp"
#include "runtime/text.hpp"

#include <net/if.h>

#include <algorithm>
#include <ranges>

namespace weft::frontend {
namespace {

bool names_several(std::string_view interfaces)
{
    return interfaces.find_first_of(",+") != std::string_view::npos;
}

Result<> check_each_exists(std::string names)
{
    std::ranges::replace(names, '+', ',');
    for (const auto part : std::views::split(names, ','))
        if (const std::string name(part.begin(), part.end()); if_nametoindex(name.c_str()) == 0)
            return make_error(WEFT_ERR_INVALID,
                              "this host has no interface {}; give names from `ip address`, "
                              "separated by commas",
                              quote(name));
    return {};
}

} // namespace

Status open_runtime(const std::string &options, std::string_view interfaces, weft_runtime *&runtime)
{
    const Status status = weft_runtime_open(options.c_str(), &runtime);
    if (status == WEFT_OK && names_several(interfaces)) {
        std::string &names = core::unwrap(runtime).settings.interfaces = interfaces;
        std::ranges::replace(names, ',', '+');
    }
    return status;
}

Result<std::string> listening_ip(std::string_view interfaces)
{
    if (interfaces.empty())
        return std::string("::");
    if (names_several(interfaces)) {
        WEFT_TRY(check_each_exists(std::string(interfaces)));
        return std::string("::");
    }
    const std::vector<Interface> all = weft::interfaces();
    for (const bool v4 : {true, false})
        for (const Interface &each : all)
            if (each.name == interfaces && each.ip.is_v4() == v4 && !each.ip.is_link_local())
                return to_string(each.ip);
    return Error{WEFT_ERR_INVALID, "no interface of that name has an IP address; see `ip address`"};
}

std::string host_and_port(std::string_view host, std::string_view port)
{
    const bool is_ipv6 = host.find(':') != std::string_view::npos;
    return is_ipv6 ? fmt::format("[{}]:{}", host, port) : fmt::format("{}:{}", host, port);
}

} // namespace weft::frontend
