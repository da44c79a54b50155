// SPDX-License-Identifier: BSD-3-Clause
// Ctrl-C and SIGTERM, as a request to end after the round in progress.
#pragma once

namespace testpmd {

/// Another such signal, a second or more after the first, kills the process.
void catch_interrupts();
/// For a child, which its parent dismisses: a terminal signals them all.
void ignore_interrupts();
bool interrupted();

} // namespace testpmd
