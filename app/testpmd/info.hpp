// SPDX-License-Identifier: BSD-3-Clause
// --info: what this host offers, and what mends each lack.
#pragma once

#include "options.hpp"

#include <weft/weft.hpp>

namespace testpmd {

weft::Result<> print_info(weft::Result<weft::Runtime> runtime, Format format);

} // namespace testpmd
