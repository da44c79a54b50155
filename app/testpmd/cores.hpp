// SPDX-License-Identifier: BSD-3-Clause
// Cores for the processes of --pair and --procs.
#pragma once

#include <weft/result.hpp>

#include <sched.h>

#include <cstddef>

namespace testpmd {

/// Make it before the fork and before EAL pins the thread: then all processes choose alike.
class Cores {
public:
    Cores();

    /// Pins the calling thread to the core of that rank, counting round if there are too few.
    /// EAL must be running: its lcores rank first, and the other allowed cores after them.
    weft::Result<> pin(std::size_t rank) const;

private:
    cpu_set_t allowed_{};
    /// Where the scheduler put us. Counting from here keeps two runs on a large host apart.
    std::size_t home_;
};

} // namespace testpmd
