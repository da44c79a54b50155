// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "ofi/objects/object.hpp"

namespace weft::ofi {

struct Fabric : fid_fabric, Used {
    using Handle = fid_fabric;
    static fi_ops base_operations;
};

} // namespace weft::ofi
