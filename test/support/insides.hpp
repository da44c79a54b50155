// SPDX-License-Identifier: BSD-3-Clause
// The one look that tests of the public API take behind it.
#pragma once

#include <weft/weft.h>

#include <cstddef>

namespace weft::test {

/// The records and chunks that the endpoint's worker has taken from its pools. Each open region has
/// one.
std::size_t blocks_in_use(weft_endpoint *endpoint);

} // namespace weft::test
