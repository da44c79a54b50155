// SPDX-License-Identifier: BSD-3-Clause
// EAL's interrupt thread, and the descriptors that it watches for drivers.
#pragma once

#include <functional>
#include <vector>

namespace weft::ethdev::interrupts {

/// Runs `work` on that thread, between two handlers, and waits for it. False if it could not.
bool run(std::function<bool()> work);

/// In ascending order. It lists those too that were closed without EAL being told.
std::vector<int> watched();

/// Calls `handler` after the handlers that `descriptor` has now, each time. Repeating it is
/// harmless.
void follow(int descriptor, void (*handler)(void *));

} // namespace weft::ethdev::interrupts
