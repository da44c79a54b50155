// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "runtime/text.hpp"

namespace weft {

/// Refusing the flags that it does not know lets a later release give them a meaning.
inline Result<> check_flags(std::uint64_t flags, std::uint64_t valid,
                            const char *subject = "this operation")
{
    if ((flags & ~valid) != 0)
        return make_error(WEFT_ERR_INVALID,
                          "the flags with value {} do not apply to {}; weft.h lists those that do",
                          flags & ~valid, subject);
    return {};
}

} // namespace weft
