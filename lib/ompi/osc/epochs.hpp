// SPDX-License-Identifier: BSD-3-Clause
// MPI's synchronisation calls. `promises` are the MPI_MODE_ flags of a call's `assert`.
#pragma once

#include "ompi/osc/window.hpp"

namespace weft::ompi::osc {

// passive_target.cpp

void lock(Window &window, int type, int rank, int promises);
void unlock(Window &window, int rank);
void lock_all(Window &window, int promises);
void unlock_all(Window &window);

/// Also serves the peers, since a program may spin on it.
void sync(Window &window);
/// Weft's operations complete only at the target, so these are the local flushes too.
void flush(Window &window, int rank);
void flush_all(Window &window);

/// These wait for the accesses to one rank or to all, give up the grant, and return any error.
[[nodiscard]] int end_access(Window &window, int rank);
[[nodiscard]] int end_all_access(Window &window);

// active_target.cpp

void fence(Window &window, int promises);
void post(Window &window, ompi_group_t *origins, int promises);
void start(Window &window, ompi_group_t *targets, int promises);
void complete(Window &window);
void wait(Window &window);
bool test(Window &window);

} // namespace weft::ompi::osc
