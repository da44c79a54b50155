// SPDX-License-Identifier: BSD-3-Clause
// The side that follows orders.
#pragma once

#include "session.hpp"

namespace testpmd {

/// Serves the first connector until its run is over, and closes the endpoint.
weft::Result<> serve(Session &session);

} // namespace testpmd
