// SPDX-License-Identifier: BSD-3-Clause
// The network drivers of DPDK that EAL has loaded, and the PCI devices that they take.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace weft::ethdev {

class LoadedPmds {
public:
    LoadedPmds();

    /// The name of the driver for that PCI id. Empty if there is none.
    std::string find(unsigned long vendor, unsigned long device) const;

private:
    struct Pmd {
        std::string name;
        std::string_view info; ///< JSON, with its PCI ids and the kernel modules that it needs.
    };

    std::vector<Pmd> pmds_;
};

} // namespace weft::ethdev
