// SPDX-License-Identifier: BSD-3-Clause
// What a user does while the host runs short.
#pragma once

#include "faults/trial.hpp"

namespace weft::faults {

struct NamedScript {
    const char *name;
    Trial::Script script;
    bool needs_third_worker = false;
};

std::span<const NamedScript> scripts();

} // namespace weft::faults
