// SPDX-License-Identifier: BSD-3-Clause
// Logging through rte_log, so that --log-level=weft.*:debug works. Never on the data path.
#pragma once

#include "runtime/text.hpp"
#include "runtime/unwinding.hpp"

#include <string>
#include <string_view>

namespace weft {

class Log {
public:
    /// Registers the log type "weft.AREA". EAL's --log-level patterns apply to it, also later.
    explicit Log(std::string_view area);

    template <typename... Args>
    void warning(fmt::format_string<Args...> format, Args &&...args) const
    {
        write(Level::warning, format, fmt::make_format_args(args...));
    }
    template <typename... Args>
    void info(fmt::format_string<Args...> format, Args &&...args) const
    {
        write(Level::info, format, fmt::make_format_args(args...));
    }
    template <typename... Args>
    void debug(fmt::format_string<Args...> format, Args &&...args) const
    {
        write(Level::debug, format, fmt::make_format_args(args...));
    }

private:
    enum class Level { warning, info, debug };

    void write(Level level, fmt::string_view format, fmt::format_args args) const noexcept;

    std::string name_;
    int type_;
};

} // namespace weft
