// SPDX-License-Identifier: BSD-3-Clause
#include "link/driver.hpp"

#include <algorithm>

namespace weft::link {
namespace {

std::vector<Driver> &registry()
{
    static std::vector<Driver> registered;
    return registered;
}

} // namespace

Registration::Registration(const Driver &driver)
{
    registry().insert(std::ranges::upper_bound(registry(), driver.rank, {}, &Driver::rank), driver);
}

const std::vector<Driver> &drivers() { return registry(); }

} // namespace weft::link
