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

    void warning(const auto &...parts) const { say(Level::warning, parts...); }
    void info(const auto &...parts) const { say(Level::info, parts...); }
    void debug(const auto &...parts) const { say(Level::debug, parts...); }

private:
    enum class Level { warning, info, debug };
    void say(Level level, const auto &...parts) const noexcept
    {
        if_memory_allows([&] { write(level, concat(parts...)); });
    }
    void write(Level level, const std::string &line) const;

    std::string name_;
    int type_;
};

} // namespace weft
