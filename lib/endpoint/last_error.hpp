// SPDX-License-Identifier: BSD-3-Clause
// The text behind weft_last_error. Results on the data path are a bare status, with this beside.
#pragma once

#include <weft/result.hpp>

namespace weft::core {

inline thread_local std::string last_error;

[[gnu::cold]] inline Status refuse(const Error &error)
{
    last_error = error.message;
    return error.status;
}

} // namespace weft::core
