// SPDX-License-Identifier: BSD-3-Clause
#include "runtime/log.hpp"

#include <rte_log.h>

namespace weft {

Log::Log(std::string_view area)
    : name_(fmt::format("weft.{}", area)),
      type_(rte_log_register_type_and_pick_level(name_.c_str(), RTE_LOG_WARNING))
{
}

void Log::write(Level level, fmt::string_view format, fmt::format_args args) const noexcept
{
    constexpr std::uint32_t levels[] = {RTE_LOG_WARNING, RTE_LOG_INFO, RTE_LOG_DEBUG};
    if (type_ >= 0)
        if_memory_allows([&] {
            rte_log(levels[static_cast<int>(level)], static_cast<std::uint32_t>(type_), "%s: %s\n",
                    name_.c_str(), fmt::vformat(format, args).c_str());
        });
}

} // namespace weft
