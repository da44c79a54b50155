// SPDX-License-Identifier: BSD-3-Clause
// Result, and passing its error up.
#pragma once

#include <weft/result.hpp>

/// Evaluates to the value of a Result. If it holds an error, the enclosing function returns that.
#define WEFT_TRY(...)                                                                              \
    __extension__({                                                                                \
        auto tried_ = (__VA_ARGS__);                                                               \
        if (!tried_)                                                                               \
            return weft::take_error(tried_);                                                       \
        weft::value_of(std::move(tried_));                                                         \
    })

namespace weft {

template <typename T>
T value_of(Result<T> &&result)
{
    if constexpr (!std::is_void_v<T>)
        return std::move(*result);
}

/// Moves the error out: a copy would need memory, which may be what has run short.
template <typename T>
Error take_error(Result<T> &result)
{
    return std::move(const_cast<Error &>(result.error()));
}

} // namespace weft
