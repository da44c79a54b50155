// SPDX-License-Identifier: BSD-3-Clause
// The drivers that need a library which the build may not have found.
#include "link/driver.hpp"

namespace weft::link {

std::span<const OptionalDriver> optional_drivers()
{
    constexpr std::string_view rdma_core =
        "apt install libibverbs-dev, and build again with -Drdma=enabled";
    static constexpr OptionalDriver all[] = {
        {"mlx5", rdma_core}, {"efa", rdma_core}, {"verbs", rdma_core}};
    return all;
}

} // namespace weft::link
