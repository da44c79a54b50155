// SPDX-License-Identifier: BSD-3-Clause
// Closing an endpoint, so that no side touches its buffers afterwards.
#pragma once

#include "core/endpoint.hpp"

namespace weft::core {

/// The endpoint may be destroyed afterwards, unless the result is WEFT_ERR_BUSY. `quiet` is the
/// flags of weft_endpoint_close_quietly.
Result<> close(Endpoint &endpoint, std::uint32_t quiet);
/// Waits for the endpoint's sends to finish, and has later ones report to `queue`.
Result<> rebind_sends(Endpoint &endpoint, CompletionQueue &queue);

} // namespace weft::core
