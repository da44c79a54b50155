// SPDX-License-Identifier: BSD-3-Clause
// The kernel's network interfaces, in the calling thread's namespace.
#pragma once

#include "runtime/address.hpp"

#include <vector>

namespace weft {

/// One address of an interface.
struct Interface {
    std::string name;
    Ip ip;
    Ip mask;
    bool running;
    unsigned index; ///< The kernel's. An alias, such as eth0:1, has that of its interface.

    bool is_on_subnet(const Ip &other) const;
};

std::vector<Interface> interfaces();

} // namespace weft
