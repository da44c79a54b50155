// SPDX-License-Identifier: BSD-3-Clause
// Logging through rte_log, so that --log-level=weft.*:debug works. Never on the data path.
#pragma once

#include "runtime/text.hpp"

#include <string>
#include <string_view>

namespace weft {

class Log {
public:
    /// Registers the log type "weft.AREA". EAL's --log-level patterns apply to it, also later.
    explicit Log(std::string_view area);

    void warning(const auto &...parts) const { write(Level::warning, concat(parts...)); }
    void info(const auto &...parts) const { write(Level::info, concat(parts...)); }
    void debug(const auto &...parts) const { write(Level::debug, concat(parts...)); }

private:
    enum class Level { warning, info, debug };
    void write(Level level, const std::string &line) const;

    std::string name_;
    int type_;
};

} // namespace weft
