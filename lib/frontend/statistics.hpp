// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "runtime/result.hpp"

namespace weft::frontend {

/// Prints what each driver of the endpoint's worker has carried. It is one line, written at once,
/// since the ranks of a job share a stream.
Result<> print_statistics(weft_endpoint *endpoint);

} // namespace weft::frontend
