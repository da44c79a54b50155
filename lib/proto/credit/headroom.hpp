// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "runtime/mapping.hpp"

namespace weft::proto {

/// Address space that is held, untouched, for the messages that credit has been lent for. If the
/// host refuses the pools more, they get this, and lending stops until it can be had again or they
/// have room.
class Headroom {
public:
    /// False, with what it had, if the host does not allow so much.
    bool resize(std::size_t bytes) noexcept;
    /// False if there was none.
    bool give_up() { return !std::exchange(mapping_, {}).bytes().empty(); }

    bool is_lacking = false;
    bool has_warned = false;

private:
    Mapping mapping_;
};

} // namespace weft::proto
