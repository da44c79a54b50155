// SPDX-License-Identifier: BSD-3-Clause
// The calls that post to an endpoint, for every front end. Each is the weft_* call of the same
// name, without the lock, and leaves an error's text in last_error.
#pragma once

#include "core/post_recv.hpp"
#include "core/post_send.hpp"

namespace weft::core {

Status write(Endpoint &endpoint, const weft_rma_op &op);
Status read(Endpoint &endpoint, const weft_rma_op &op);
Status atomic(Endpoint &endpoint, const weft_atomic_op &op);

} // namespace weft::core
