// SPDX-License-Identifier: BSD-3-Clause
// How a call on a window fails. MPI's error classes do not fit a Result, so they are thrown, and
// the entry points in module.cpp return them.
#pragma once

#include "ompi/context.hpp"

namespace weft::ompi::osc {

struct MpiError {
    int code;
};

inline void require(bool condition, int code)
{
    if (!condition) [[unlikely]]
        throw MpiError{code};
}

/// For what Open MPI's functions return.
inline void check(int code) { require(code == MPI_SUCCESS, code); }

/// For steps that must all be taken, even after one has failed.
inline int first_error(int earlier, int later) { return earlier != MPI_SUCCESS ? earlier : later; }

/// Runs `body`, and gives its error.
int error_of(auto &&body) noexcept
try {
    body();
    return MPI_SUCCESS;
} catch (const MpiError &error) {
    return error.code;
} catch (const std::bad_alloc &) {
    return MPI_ERR_NO_MEM;
}

} // namespace weft::ompi::osc
