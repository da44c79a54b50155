// SPDX-License-Identifier: BSD-3-Clause
// MPI_Wait and MPI_Waitall. Open MPI's own poll through opal_progress, and free no request until
// all are complete. These poll Weft directly, and free each request while the next is on its way.
// They leave to Open MPI any request that is persistent, has failed or is not the PML's.
#pragma once

namespace weft::ompi {

/// Does nothing under MPI_THREAD_MULTIPLE, where Open MPI's waits let all threads but one sleep.
void replace_waits();
void restore_waits();

} // namespace weft::ompi
