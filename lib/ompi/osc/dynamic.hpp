// SPDX-License-Identifier: BSD-3-Clause
// Dynamic windows. Each attached buffer is a region, and its rank offers a table of them. An origin
// keeps a copy of the table, and checks before every access that the copy is current.
#pragma once

#include "ompi/osc/window.hpp"

namespace weft::ompi::osc {

void attach(Window &window, void *base, std::size_t size);
void detach(Window &window, const void *base);

std::shared_ptr<const Table> current_table(Window &window, int rank);

} // namespace weft::ompi::osc
