// SPDX-License-Identifier: BSD-3-Clause
// DPDK opens its descriptors without O_CLOEXEC, and does not say which they are.
#pragma once

#include "runtime/descriptor.hpp"

#include <vector>

namespace weft {

/// Hold one around a call that makes DPDK open descriptors. None of those becomes 0, 1 or 2, and an
/// exec closes them. So does a fork, unless they could be another thread's.
class DpdkDescriptorGuard {
public:
    DpdkDescriptorGuard();
    DpdkDescriptorGuard(const DpdkDescriptorGuard &) = delete;
    DpdkDescriptorGuard &operator=(const DpdkDescriptorGuard &) = delete;
    ~DpdkDescriptorGuard();

private:
    std::vector<int> before_;
    bool is_only_thread_;
    bool starts_eal_;
};

} // namespace weft
